"""The Python files that --code names. Nothing else in PoPT runs a user's file."""

import os
import sys
import traceback
import types
from collections.abc import Iterable
from pathlib import Path

from envsim.errors import InputError

LOADED: list[Path] = []


def load(files: Iterable[str | os.PathLike[str]]) -> None:
    """Runs each as a module, once. It may import those that lie beside it."""
    for file in files:
        path = Path(file).expanduser().resolve()
        if path.suffix.lower() != ".py" or not path.is_file():
            raise InputError(f"--code takes a Python file, and '{file}' is {'none' if path.exists() else 'missing'}")
        if path not in LOADED:
            LOADED.append(path)
            sys.path.append(str(path.parent))  # last, so that a file named random.py hides nothing
            module = sys.modules[f"own_code_{len(LOADED)}"] = types.ModuleType(f"own_code_{len(LOADED)}")
            module.__file__ = str(path)
            exec(compile(path.read_bytes(), path, "exec"), vars(module))


def blame(error: BaseException) -> str | None:
    """The error in one line, with its place, if it arose in or under one of the files."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    cause = str(error)
    if isinstance(error, SyntaxError):
        places, cause = [*places, (error.filename or "", error.lineno)], error.msg
    for file, line in reversed(places):
        if Path(file) in LOADED:
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            return f"{Path(file).name}, line {line}: {kind}{cause}"
    return None
