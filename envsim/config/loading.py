"""From a preset's name, a file or a mapping to a checked Task."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envsim.config import documents
from envsim.config.schema import build, merge, to_plain
from envsim.config.task import Task

PRESETS = Path(__file__).parent / "presets"

TaskSource = Task | str | os.PathLike[str] | Mapping[str, Any]


def load_task(source: TaskSource = "paper", changes: Mapping[str, Any] | None = None) -> Task:
    """A preset, a YAML file or a mapping, with `changes` such as {"payload.mass": 5} laid over it."""
    values = to_plain(source) if isinstance(source, Task) else documents.resolve(source, PRESETS)
    return build(Task, merge(values, changes or {}))
