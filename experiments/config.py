"""Everything that decides a training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from envsim.config import documents
from envsim.config import loading as tasks
from envsim.config.documents import Document
from envsim.config.schema import Count, build, canonical, merge, section, to_plain
from envsim.errors import InputError
from ippo.settings import Recipe

PRESETS = Path(__file__).parent / "presets"


@section
class Config(Recipe):
    teacher: Literal["teacher", "reactive"] = "teacher"
    """The scripted pusher that cloning and DAgger learn from. They differ only among obstacles."""
    eval_episodes: Annotated[Count, Field(le=1_000_000)] = 1000
    """Layouts that the finished policy is evaluated on. Training never sees them."""


def expand_task(document: Document, folder: Path = Path()) -> Document:
    """Spells out a task that is named, or has a base, so that it replaces whatever task it is laid over."""
    named = {key: value for key, value in document.items() if canonical(key) == "task" and isinstance(value, str)}
    rest = merge({}, {key: value for key, value in document.items() if key not in named})
    changes = rest.get("task") or {}
    if isinstance(changes, dict) and (named or "base" in changes):
        given = {"base": next(iter(named.values()), None)} | changes
        try:
            rest["task"] = to_plain(tasks.load_task(documents.resolve(given, tasks.PRESETS, folder)))
        except InputError as error:
            raise InputError(f"task: {error}") from None
    return rest


def with_task(source: Any, task: str | None) -> Document:
    """A config's settings, with another task in place of its own if one is named."""
    values = documents.resolve(source, PRESETS, expand=expand_task)
    return values | {"task": task} if task else values


def load_config(source: Any = "default", *changes: Mapping[str, Any]) -> Config:
    """A preset, a YAML file or a mapping, with each of `changes`, such as {"ppo.epochs": 3}, laid over it in turn."""
    values = documents.resolve(source, PRESETS, expand=expand_task)
    for change in changes:
        values = merge(values, expand_task(dict(change)))
    return build(Config, values)
