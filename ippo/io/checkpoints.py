"""The one checkpoint format. A file holds tensors and plain values only, so loading it never runs code."""

import contextlib
import hashlib
import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from envsim.config.schema import build_stored, canonical, to_plain
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.files import write_atomically
from ippo.io.migrations.checkpoint import migrated
from ippo.models.actor import Actor
from ippo.models.robot import make_actor
from ippo.settings import Network

FORMAT_VERSION = 4
SHIPPED = Path(__file__).parents[1] / "shipped"
POLICY_FILE = "policy.pt"  # in a run folder: the finished actor alone
BEST_FILE = "best.pt"  # the actor that did best in validation
CHECKPOINT_FILE = "checkpoint.pt"  # the latest actor, with all that resuming needs
MAX_BYTES = 2**33


def save(path: Path, actor: Actor, training: dict[str, Any] | None = None) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "task": to_plain(actor.task),
        "network": to_plain(actor.network),
        "actor": {name: weights.to("cpu", copy=True) for name, weights in actor.state_dict().items()},
        "training": training,
    }
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_atomically(path, buffer.getvalue())


def read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"there is no checkpoint at {path}")
    with blame(path):
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
            if archive.testzip():  # torch does not look at the checksums
                raise InputError("it is damaged: a checksum does not match")
        content = torch.load(path, map_location="cpu", weights_only=True)
        content = migrated(content)
        if content["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"it has format {content['format_version']}, and this PoPT reads {FORMAT_VERSION}; upgrade"
            )
    return content


@contextlib.contextmanager
def blame(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong while unpacking a file into one message about that file."""
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"cannot load {path}: {error}") from None
    except Exception as error:
        raise InputError(f"cannot load {path}: it is damaged, or not a PoPT checkpoint") from error


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.pt"))


def file_of(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if canonical(source) in shipped_names() and not path.exists():
        return SHIPPED / f"{canonical(source)}.pt"
    if path.is_dir():
        return path / (POLICY_FILE if (path / POLICY_FILE).exists() else CHECKPOINT_FILE)
    return path


def digest_of(source: str | os.PathLike[str]) -> str:
    return hashlib.sha256(file_of(source).read_bytes()).hexdigest()


def load_policy(source: str | os.PathLike[str], device: torch.device | str = "cpu") -> Actor:
    """The actor of a run folder, a checkpoint or a shipped policy: raw observations [..., features] to actions."""
    path = file_of(source)
    content = read(path)
    with blame(path):
        actor = make_actor(build_stored(Task, content["task"]), build_stored(Network, content["network"]))
        actor.load_state_dict(content["actor"])
        if not all(weights.isfinite().all() for weights in actor.parameters()):
            raise InputError("its weights are not finite")
    return actor.requires_grad_(False).to(device)
