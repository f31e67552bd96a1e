"""What users have registered by name. Settings only name it, so reading them never runs code."""

import contextlib
import contextvars
import inspect
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from envsim.errors import InputError, suggest

Kind = Literal["reward", "observation", "termination", "policy", "encoder", "learner"]


class Entry(NamedTuple):
    value: Any  # as PoPT's own table of that kind would hold it
    definition: Any  # the user's function or class


ENTRIES: dict[tuple[Kind, str], Entry] = {}

_reading_a_record = contextvars.ContextVar("reading a record", default=False)


def register(kind: Kind, name: str, value: Any, definition: Any, taken: Collection[str]) -> None:
    """The same file may register a name again, as a notebook does when a cell is run twice."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"the {kind} '{name}' needs a name of small letters, digits and _, since it becomes a setting")
    if name in taken:
        raise InputError(f"PoPT already uses the name '{name}'; give your {kind} another")
    earlier = ENTRIES.get((kind, name))
    if earlier and _home(earlier.definition) != _home(definition):
        raise InputError(f"{_home(earlier.definition)} and {_home(definition)} both register the {kind} '{name}'")
    ENTRIES[kind, name] = Entry(value, definition)


def add_term(built_in: dict[str, Any], kind: Kind, term: Any, settings: Collection[str] = ()) -> None:
    """To PoPT's table if it is defined there. `settings` share a section with the names of its kind."""
    function = term.function
    if function.__module__.startswith("envsim."):
        built_in[function.__name__] = term
    else:
        register(kind, function.__name__, term, function, [*built_in, *settings, "own", "extra"])


def registered(kind: Kind) -> dict[str, Any]:
    return {name: entry.value for (its_kind, name), entry in ENTRIES.items() if its_kind == kind}


def look_up[T](kind: Kind, name: str, built_in: Mapping[str, T]) -> T:
    table = {**built_in, **registered(kind)}
    if name not in table:
        raise InputError(f"unknown {kind} '{name}'. {advice(name, table)}")
    return table[name]


def advice(name: str, known: Collection[str]) -> str:
    return f"{suggest(name, known)} For one of your own, add --code FILE.py."


@contextlib.contextmanager
def reading_a_record() -> Iterator[None]:
    """Within it, settings may name what nobody has registered. So a run opens without the code that it had."""
    token = _reading_a_record.set(True)
    try:
        yield
    finally:
        _reading_a_record.reset(token)


def is_reading_a_record() -> bool:
    return _reading_a_record.get()


def _home(definition: Any) -> str:
    module = inspect.getmodule(definition)
    return getattr(module, "__file__", None) or "the prompt"
