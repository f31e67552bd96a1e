"""The file that `--out` names, checked before the work that leads to it."""

import os
from pathlib import Path

from envsim.errors import InputError


def output_path(typed: str, *suffixes: str) -> Path:
    """Refuses any other kind of file, so that a slip never overwrites a checkpoint, and one that cannot be written."""
    path = Path(typed).expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"--out must name a {' or a '.join(suffixes)} file, not '{typed}'")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write '{typed}': {folder} is not a folder that you may write to")
    return path
