"""From a preset's name, a file or a mapping to a checked Task."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from envsim import registry
from envsim.config import documents
from envsim.config.layers import Layer, displacing, ignored_requests, last_setters, merged, refuse, unmet
from envsim.config.needs import DISPLACES, NEEDS
from envsim.config.schema import build, canonical, flatten, to_plain
from envsim.config.task import GENERATED, Task

PRESETS = Path(__file__).parent / "presets"

SENSORS = "observation.", "lidar.rays", "lidar.range", "lidar.sees_"
"""How the paths begin that belong to a method or a policy, which takes them along to any task."""

# Every release stores all of these. Nobody who writes a file gives each alternative beside the other.
_MARKS_OF_A_RECORD = frozenset(
    ["agents.capacity", "agents.capacities", "payload.mass", "payload.density", "obstacles.count", "obstacles.map"]
)

TaskSource = Task | str | os.PathLike[str] | Mapping[str, Any]


def load_task(source: TaskSource = "paper", changes: Mapping[str, Any] | None = None) -> Task:
    """A preset, a YAML file or a mapping, with `changes` such as {"payload.mass": 5} laid over it."""
    return task_of([*task_layers(source), task_layer(changes or {})])


def overlaid(task: Task, changes: Mapping[str, Any]) -> Task:
    """As `load_task`, for changes that were stored or serve several tasks, and so need not have an effect here."""
    return task_of([*task_layers(task), task_layer(changes, is_request=False)])


def task_of(layers: Sequence[Layer]) -> Task:
    task = build(Task, merged(with_own_weights(without_arena_regions(layers))))
    refuse(ignored_requests(layers, unmet(NEEDS, task)))
    return task


def with_own_weights(layers: Sequence[Layer], prefix: str = "") -> list[Layer]:
    """Users' reward terms start from the weights that they were registered with. A record names all that it had."""
    weights = {f"{prefix}reward.{name}": term.weight for name, term in registry.registered("reward").items()}
    return list(layers) if any(layer.is_record for layer in layers) else [Layer(weights, is_request=False), *layers]


def without_arena_regions(layers: Sequence[Layer], prefix: str = "") -> list[Layer]:
    """A map clears the start regions that it would inherit from a preset or a default, but none that was asked for."""
    setters = last_setters(layers)
    map_setter = setters.get(f"{prefix}map")
    if map_setter is None or not layers[map_setter].settings[f"{prefix}map"]:
        return list(layers)
    regions = [f"{prefix}{body}.{axis}" for body in ("agents", "payload", "goal") for axis in "xy"]
    kept = {path for path, setter in setters.items() if setter >= map_setter or layers[setter].is_request}
    return [*layers, Layer({path: None for path in regions if path not in kept}, is_request=False)]


def task_layers(source: TaskSource, folder: Path = Path()) -> list[Layer]:
    """Its bases first."""
    if isinstance(source, Task):
        return [task_layer(to_plain(source))]
    files = documents.with_bases(source, PRESETS, folder)
    return [task_layer(file.content, not file.is_preset, file.folder) for file in files]


def task_layer(changes: Mapping[str, Any], is_request: bool = True, folder: Path = Path()) -> Layer:
    """A map's path starts from `folder`. It is kept absolute, so that a run finds it from anywhere."""
    settings = flatten(changes)
    if (name := settings.get("map")) and isinstance(name, str | os.PathLike):
        is_generated = canonical(name) == GENERATED
        settings["map"] = GENERATED if is_generated else os.path.abspath(folder / os.path.expanduser(name))
    return Layer(displacing(settings, DISPLACES), is_request and not is_record(settings), is_record(settings))


def is_record(paths: Iterable[str]) -> bool:
    """Whether these settings of a task are a stored listing of all of them."""
    return _MARKS_OF_A_RECORD.issubset(paths)


def differences(task: Task, other: Task) -> dict[str, Any]:
    """The settings that `task` does not share with `other`."""
    theirs = flatten(to_plain(other))
    return {path: value for path, value in flatten(to_plain(task)).items() if value != theirs.get(path)}
