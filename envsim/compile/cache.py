"""Builds on disk: where they lie, how one is made, and what happens when that fails."""

import contextlib
import functools
import logging
import os
import re
import shutil
import sys
import tempfile
import traceback
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch
from filelock import FileLock

from envsim.compile.torch_internals import Run, load_package
from envsim.files import write_atomically

log = logging.getLogger("popt")

FAILED = "POPT_BUILD_FAILED"  # in the environment, so that this process's workers do not try again either


def folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("POPT_CACHE") or caches / "popt")


def can_build() -> bool:
    return FAILED not in os.environ and _has_compiler()


def load(path: Path, device: torch.device) -> Run | None:
    """None if there is no such build. One that is damaged or does not load is removed, so that it is made again."""
    try:
        return _load(path, device)
    except FileNotFoundError:
        return None
    except Exception:
        _remove(path)
        return None


def build_and_load(path: Path, device: torch.device, build: Callable[[Path], None]) -> Run | None:
    """`build` writes the file that it is given. After a failure, this says why, and nothing more is built."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), tempfile.TemporaryDirectory(prefix="popt-") as scratch:
            if not path.exists():  # another process may have built it meanwhile
                build(Path(scratch) / path.name)
                write_atomically(path, (Path(scratch) / path.name).read_bytes())
        return _load(path, device)
    except Exception as error:  # no Python headers, Triton or CUDA toolkit, an old compiler, a read-only cache ...
        os.environ[FAILED] = "1"
        _remove(path)
        log.warning("Compiling failed, so PoPT runs eagerly, which is slower: %s%s", _cause(error), _logged(path))
        return None


def _load(path: Path, device: torch.device) -> Run:
    with zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():
            raise OSError(f"{damaged} is damaged")
    return load_package(path, device)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # it is missing, or the cache cannot be written
        path.unlink()


def _cause(error: Exception) -> str:
    """A compiler's first complaint. Its last, such as "ld returned 1 exit status", says nothing."""
    lines = [line.strip() for line in str(error).rpartition("Output:")[2].splitlines() if line.strip()]
    complaints = [line for line in lines if re.search(r"error|cannot|undefined|not found|no such", line, re.IGNORECASE)]
    return (complaints or lines or [type(error).__name__])[0][-300:]


def _logged(path: Path) -> str:
    try:
        write_atomically(path.with_suffix(".log"), traceback.format_exc())
    except OSError:
        return ""
    return f" (more in {path.with_suffix('.log')})"


@functools.cache
def _has_compiler() -> bool:
    """Says so, once, if there is none."""
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
    if shutil.which(compiler) is None:
        log.warning("No C++ compiler (%s) was found, so PoPT runs eagerly, which is slower.", compiler)
        return False
    return True
