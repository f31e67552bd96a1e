"""Lists the settings, from their one definition, for `--help` and for docs/settings.md."""

import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import pydantic

from envsim.config.schema import to_plain
from experiments.config import Config


class Setting(NamedTuple):
    path: str
    default: str
    help: str


def settings_of(cls: Any, prefix: str = "") -> Iterator[Setting]:
    defaults = to_plain(cls())
    for name, field in cls.__pydantic_fields__.items():
        if pydantic.dataclasses.is_pydantic_dataclass(field.annotation):
            yield from settings_of(field.annotation, f"{prefix}{name}.")
        else:
            choices = getattr(field.annotation, "__args__", ())
            one_of = f" One of: {', '.join(choices)}." if choices and all(isinstance(c, str) for c in choices) else ""
            yield Setting(prefix + name, _as_typed(defaults[name]), f"{field.description}{one_of}")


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
        "`python -m experiments.reference` writes this page from the code.",
    ]
    for section, settings in itertools.groupby(settings_of(Config), lambda setting: setting.path.rpartition(".")[0]):
        lines += ["", f"## {section or 'The run'}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{setting.path}` | `{setting.default}` | {setting.help} |" for setting in settings]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(settings_page(), end="")
