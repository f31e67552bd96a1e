"""Everything that decides a training run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from envsim.config import documents
from envsim.config.layers import Layer, Need, displacing, ignored_requests, last_setters, merged, refuse
from envsim.config.loading import SENSORS, task_layer, task_layers
from envsim.config.schema import Count, build, flatten, section, to_plain
from envsim.config.task import Task
from envsim.errors import InputError
from experiments import needs
from experiments.overrides import with_later_requests_winning
from ippo.settings import Recipe

PRESETS = Path(__file__).parent / "presets"

# Where a config sets these itself, and not through the task that it names, they are part of how it trains.
_OF_THE_METHOD = "task.lidar.", "task.reward."


@section
class Config(Recipe):
    teacher: Literal["teacher", "reactive"] = "teacher"
    """The scripted pusher that cloning and DAgger learn from. They differ only among obstacles."""
    eval_episodes: Annotated[Count, Field(le=1_000_000)] = 1000
    """Layouts that the finished policy is evaluated on. Training never sees them."""


@dataclass(frozen=True)
class Part:
    """One file, mapping or command line of those that make a config."""

    own: Layer
    task: Sequence[Layer] = ()  # of the task that it names, if it names one


def load_config(source: Any = "default", *changes: Mapping[str, Any]) -> Config:
    """A preset, a YAML file or a mapping, with each of `changes`, such as {"ppo.epochs": 3}, laid over it in turn."""
    layers = stacked([*parts_of(source), *map(part_of, changes)])
    config = config_of(layers)
    refuse(ignored_in(config, layers))
    return config


def parts_of(source: Any) -> list[Part]:
    """Its bases first."""
    files = documents.with_bases(to_plain(source) if isinstance(source, Config) else source, PRESETS)
    return [part_of(file.content, file.folder, not file.is_preset) for file in files]


def part_of(changes: Mapping[str, Any], folder: Path = Path(), is_request: bool = True) -> Part:
    settings = flatten(changes)
    named = pop_task(settings)
    of_task = {path.removeprefix("task."): settings.pop(path) for path in list(settings) if path.startswith("task.")}
    own_task = task_layer(of_task, is_request).under("task.")
    own = Layer({**displacing(settings, needs.DISPLACES), **own_task.settings}, own_task.is_request)
    if named is None:
        return Part(own)
    try:
        return Part(own, [layer.under("task.") for layer in task_layers(named, folder)])
    except InputError as error:
        raise InputError(f"task: {error}") from None


def pop_task(settings: dict[str, Any]) -> Any:
    """Takes the task that flat settings name, as `task` or as `task.base`, out of them."""
    named = settings.pop("task", None) or None  # an empty heading names none
    if "task.base" not in settings:
        return named
    if named:
        raise InputError("'task' and 'task.base' both name a task; give one")
    if not settings["task.base"]:
        raise InputError("task: 'base' needs a preset's name or a file after it")
    return settings.pop("task.base")


def stacked(parts: Sequence[Part]) -> list[Layer]:
    """A named task replaces the world and the robots. The method keeps what the task itself does not set."""
    layers: list[Layer] = []
    method: set[str] = set()
    for part in parts:
        if part.task:
            layers += [_blank_task(keeping=method), *part.task]
            method -= last_setters(part.task).keys()
        layers.append(part.own)
        method |= {path for path in part.own.settings if path.startswith(_OF_THE_METHOD)}
    return layers


def _blank_task(keeping: set[str]) -> Layer:
    defaults = {
        f"task.{path}": value for path, value in flatten(to_plain(Task())).items() if not path.startswith(SENSORS)
    }
    return Layer({path: value for path, value in defaults.items() if path not in keeping}, is_request=False)


def config_of(layers: Sequence[Layer]) -> Config:
    return build(Config, with_later_requests_winning(merged(layers), layers))


def ignored_in(config: Config, layers: Sequence[Layer]) -> dict[str, Need]:
    """What was asked for, of the run or of one of its env groups, and has no effect."""
    ignored = ignored_requests(layers, needs.without_effect(config))
    _, *group_tasks = needs.tasks_of(config)
    for number, (group, task) in enumerate(zip(config.mix, group_tasks, strict=True), 1):
        setter = last_setters(layers)["mix"]
        own = task_layer(group.task, layers[setter].is_request).under("task.")
        later = [Layer(layer.settings, is_request=False) for layer in layers[setter + 1 :]]
        unused = ignored_requests([own, *later], needs.without_effect_in(task))
        ignored |= {f"{path}, in env group {number} of the mix,": need for path, need in unused.items()}
    return ignored
