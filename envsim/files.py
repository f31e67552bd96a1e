"""Writing that a crash or a full disk cannot leave half done."""

import os
from pathlib import Path


def partial_name(name: str) -> str:
    """Of a file while it is being written. A killed process can leave one behind."""
    return f".{name}.partial"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Afterwards, whatever happens, `path` holds either all of `content` or what it held before."""
    partial = path.with_name(partial_name(path.name))
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
