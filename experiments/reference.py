"""Settings in words, from their one definition: for `--help`, for docs/settings.md and to name a task."""

import itertools
import json
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import pydantic

from envsim import registry
from envsim.config import documents
from envsim.config import needs as task_needs
from envsim.config.layers import merged
from envsim.config.loading import PRESETS as TASKS
from envsim.config.loading import differences, task_layers
from envsim.config.schema import OWN, TermSection, build, to_plain
from envsim.config.task import Task
from experiments import needs
from experiments.config import Config

NEEDS = needs.NEEDS | {f"task.{path}": need.under("task.") for path, need in task_needs.NEEDS.items()}
SHOWN_DIFFERENCES = 8


class Setting(NamedTuple):
    path: str
    default: str
    help: str


def settings_of(cls: Any, prefix: str = "") -> Iterator[Setting]:
    defaults = to_plain(cls())
    for name, field in cls.__pydantic_fields__.items():
        if pydantic.dataclasses.is_pydantic_dataclass(field.annotation):
            yield from settings_of(field.annotation, f"{prefix}{name}.")
        elif name != OWN:
            choices = getattr(field.annotation, "__args__", ())
            one_of = f" One of: {', '.join(choices)}." if choices and all(isinstance(c, str) for c in choices) else ""
            need = f" Needs {NEEDS[prefix + name].what}." if prefix + name in NEEDS else ""
            yield Setting(prefix + name, _as_typed(defaults[name]), field.description + one_of + need)
    for name, term in registry.registered(cls.of_kind).items() if issubclass(cls, TermSection) else ():
        yield Setting(prefix + name, _as_typed(getattr(term, "weight", False)), term.meaning)


def describe_task(task: Task, source: object = None) -> str:
    """As the nearest preset and what differs from it, but for the team's size, which results give themselves."""
    plain = {name: build(Task, merged(task_layers(name))) for name in documents.preset_names(TASKS)}  # no own terms
    presets = {name: differences(task, preset) for name, preset in plain.items()}
    nearest = min(presets, key=lambda name: len(presets[name]))
    changes = [
        f"{path} {textwrap.shorten(_as_typed(value), 40)}"
        for path, value in presets[nearest].items()
        if path != "agents.count"
    ]
    if len(changes) > SHOWN_DIFFERENCES + 1:
        changes[SHOWN_DIFFERENCES:] = [f"and {len(changes) - SHOWN_DIFFERENCES} more changes"]
    text = f"{nearest}, with {', '.join(changes)}" if changes else nearest
    return f"{source} ({text})" if isinstance(source, str) and source != nearest else text


def _as_typed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_typed(item)}" for key, item in value.items() if item is not None) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_typed, value))}]"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value).strip('"')


def settings_page() -> str:
    lines = [
        "# Settings",
        "",
        "The keys of a config, which are also options of `popt train`. A task's file leaves out `task.`. The defaults",
        "are the `default` recipe on the `paper` task. Where the default is a pair, give one number or `[low, high]`.",
        "A setting that is given without what it needs is [refused](tasks.md#which-setting-wins).",
        "`python -m experiments.reference` writes this page from the code.",
    ]
    for section, settings in itertools.groupby(settings_of(Config), lambda setting: setting.path.rpartition(".")[0]):
        lines += ["", f"## {section or 'The run'}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{setting.path}` | `{setting.default}` | {setting.help} |" for setting in settings]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(settings_page(), end="")
