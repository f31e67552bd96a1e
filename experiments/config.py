"""Everything that decides a training run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from envsim import registry
from envsim.config import documents
from envsim.config.layers import Layer, Need, displacing, ignored_requests, last_setters, merged, refuse
from envsim.config.loading import SENSORS, differences, task_layer, task_layers, with_own_weights, without_arena_regions
from envsim.config.needs import DISPLACES
from envsim.config.schema import Count, Whole, build, build_stored, built_in_or_own, flatten, section, to_plain
from envsim.config.task import Task
from envsim.errors import InputError
from experiments import needs
from experiments.overrides import with_later_requests_winning
from ippo.io.migrations.recipe import migrated_recipe, up_to_date
from ippo.settings import Recipe

PRESETS = Path(__file__).parent / "presets"
CONFIG_FILE = "config.yaml"  # in a run folder
TEACHERS = "teacher", "reactive"
_SIGNS_OF_A_RUN = "origin.json", "versions.json", "checkpoint.pt"

# Where a config sets these itself, and not through the task that it names, they are part of how it trains.
_OF_THE_METHOD = "task.lidar.", "task.reward.", "task.termination."


@section
class Config(Recipe):
    init: Annotated[str, Field(min_length=1)] | None = None
    """A run, a checkpoint or a shipped policy to start from. It brings its network and its sensors along."""
    teacher: Annotated[str, built_in_or_own("policy", TEACHERS)] = "teacher"
    """What cloning and DAgger learn from: teacher, reactive or your own. The first two differ only among obstacles."""
    validation_episodes: Annotated[Whole, Field(ge=0, le=100_000)] = 50
    """Layouts that the policy is evaluated on during training. 0 turns that off."""
    eval_episodes: Annotated[Count, Field(le=1_000_000)] = 1000
    """Layouts that the finished policy is evaluated on. Training never sees them."""

    @property
    def own_code(self) -> list[tuple[registry.Kind, str]]:
        """All that it names of what a user has registered."""
        terms = [term for task in (self.task, *self.group_tasks) for term in task.own_terms]
        teachers: list = [] if self.teacher in TEACHERS else [("policy", self.teacher)]
        return list(dict.fromkeys([*terms, *self.own_networks, *teachers]))


@dataclass(frozen=True)
class Part:
    """One file, mapping or command line of those that make a config."""

    own: Layer
    task: Sequence[Layer] = ()  # of the task that it names, if it names one


def load_config(source: Any = "default", *changes: Mapping[str, Any]) -> Config:
    """A preset, a YAML file or a mapping, with each of `changes`, such as {"ppo.epochs": 3}, laid over it in turn."""
    layers = layers_of(source, *changes)
    config = config_of(layers)
    refuse(ignored_in(config, layers))
    return config


def layers_of(source: Any, *changes: Mapping[str, Any]) -> list[Layer]:
    return stacked([*parts_of(source), *map(part_of, changes)])


def former_config(layers: Sequence[Layer]) -> Config | None:
    """What 0.2.0 ran for the same settings, with its defaults and its units. None if it could not have."""
    try:
        values = with_later_requests_winning(merged(layers), layers)
        return build(Config, migrated_recipe(values))
    except InputError:
        return None


def parts_of(source: Any) -> list[Part]:
    """Its bases first."""
    files = documents.with_bases(to_plain(source) if isinstance(source, Config) else source, PRESETS)
    return [_part_of_file(file) for file in files]


def _part_of_file(file: documents.File) -> Part:
    part = part_of(up_to_date(file.content), file.folder, not file.is_preset)
    if file.path and not file.is_preset and not part.own.is_request and not _lies_in_a_run(file.path):
        _refuse_both_alternatives(part.own)
    return part


def _lies_in_a_run(path: Path) -> bool:
    return path.name == CONFIG_FILE and any(path.with_name(name).exists() for name in _SIGNS_OF_A_RUN)


def _refuse_both_alternatives(copy: Layer) -> None:
    """A copy of a run's config lists a mass beside any density. One that is not the default is meant to count."""
    task = build_stored(Task, merged([copy])["task"])
    edited = {f"task.{path}" for path in differences(task, Task()) if path in DISPLACES}
    refuse({path: need for path, need in needs.without_effect_in(task).items() if path in edited})


def part_of(changes: Mapping[str, Any], folder: Path = Path(), is_request: bool = True) -> Part:
    settings = flatten(changes)
    if isinstance(init := settings.get("init"), str | os.PathLike):  # a path starts from its file's folder
        settings["init"] = str(folder / init) if (folder / init).exists() else str(init)
    named = pop_task(settings)
    of_task = {path.removeprefix("task."): settings.pop(path) for path in list(settings) if path.startswith("task.")}
    own_task = task_layer(of_task, is_request, folder).under("task.")
    own = Layer({**displacing(settings, needs.DISPLACES), **own_task.settings}, own_task.is_request, own_task.is_record)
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


def stacked(parts: Sequence[Part], keeps_task: bool = False) -> list[Layer]:
    """A named task replaces the world and the robots. The method keeps what the task itself does not set.

    Where none but the default is named, an `init` brings its own, unless this `keeps_task`.
    """
    layers: list[Layer] = []
    method: set[str] = set()
    for part in parts:
        if part.task:
            layers += [_blank_task(layers, keeping=method), *part.task]
            method -= last_setters(part.task).keys()
        layers.append(part.own)
        method |= {path for path in part.own.settings if path.startswith(_OF_THE_METHOD)}
    return _with_warm_start(layers, keeps_task or any(map(_names_a_task, parts)))


def _names_a_task(part: Part) -> bool:
    is_default_preset = not part.own.is_request and part.task == parts_of("default")[0].task
    return part.own.is_record or (bool(part.task) and not is_default_preset)


def _with_warm_start(layers: list[Layer], names_a_task: bool) -> list[Layer]:
    """A record already lists all that its `init` brought."""
    setter = last_setters(layers).get("init")
    if setter is None or layers[setter].is_record or not isinstance(source := layers[setter].settings["init"], str):
        return layers
    from experiments.warm_start import with_warm_start  # it takes torch to read a checkpoint

    return with_warm_start(layers, source, names_a_task)


def _blank_task(earlier: Sequence[Layer], keeping: set[str]) -> Layer:
    defaults = {
        f"task.{path}": value for path, value in flatten(to_plain(Task())).items() if not path.startswith(SENSORS)
    }
    own_terms = [path for path in last_setters(earlier) if path.startswith(("task.reward.", "task.termination."))]
    defaults = dict.fromkeys(own_terms, 0) | defaults
    return Layer({path: value for path, value in defaults.items() if path not in keeping}, is_request=False)


def config_of(layers: Sequence[Layer]) -> Config:
    layers = without_arena_regions(layers, "task.")
    return build(Config, with_later_requests_winning(merged(with_own_weights(layers, "task.")), layers))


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
