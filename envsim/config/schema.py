"""Typed, checked settings: one definition serves YAML, the command line, Python and checkpoints."""

import dataclasses
import json
import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar, dataclass_transform, get_origin

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from envsim import registry
from envsim.errors import InputError, suggest

REPLACED_WHOLE = ("shape", "base")  # keys whose mapping is one value, not a section
OWN = "own"  # the field of a TermSection that is no key


def canonical(name: object) -> str:
    """A name as we compare it: `Max-Steps` is `max_steps`."""
    return str(name).strip().casefold().replace("-", "_")


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {value}")
    if isinstance(value, str) and re.fullmatch(r"[-+]?\d+(,\d+)+", value):
        raise ValueError(f"'{value}' has a comma: write decimals as 0.5, thousands as 100_000, ranges as [1, 2]")
    if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+[eE][-+]?\d+", value):
        return float(value)  # so that 1e5 can be a count
    return value


def _whole(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+", value.strip()):
        raise ValueError(f"'{value}' is ambiguous: write a whole number with no point, as in {value.replace('.', '_')}")
    return _number(value)


def one_or_pair(expected: str) -> BeforeValidator:
    """Lets a single number stand for both of a pair. `expected` names the two forms in a refusal."""

    def as_pair(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value, value
        if len(value) != 2:
            raise ValueError(f"expected {expected}, not {len(value)} numbers")
        return value

    return BeforeValidator(as_pair)


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"the range {list(pair)} must be written [lowest, highest]")
    return pair


def one_or_many(value: Any) -> Any:
    """Lets a single item stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e9, le=1e9), BeforeValidator(_number)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
End = TypeVar("End")
Range = Annotated[tuple[End, End], one_or_pair("one number or [lowest, highest]"), AfterValidator(_ascending)]
"""[lowest, highest], drawn uniformly. A single number is a range of one value."""


class _Frozen(dict):
    """A mapping that nobody changes, so that the settings around it can be hashed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(json.dumps(self, sort_keys=True))


def _as_read(value: Any) -> Any:
    """With text for every number, as a file gives it, so that equal changes are equal wherever they came from."""
    if isinstance(value, Mapping):
        return {key: _as_read(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_read(item) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


Changes = Annotated[
    dict[str, Any],
    BeforeValidator(lambda given: given or {}),
    AfterValidator(lambda given: _Frozen(_as_read(given))),
]
"""Settings to lay over others. They are checked there."""


class Section:
    """Base of every group of settings. Forgives letter case, and names unknown keys."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _match_names(cls, given: Any) -> Any:
        if given is None:  # a heading with nothing under it
            return {}
        if not isinstance(given, Mapping):
            return given
        fields = {field.name: field for field in dataclasses.fields(cls) if field.name != OWN}  # type: ignore[arg-type]
        matched, others = {}, {}
        for key, value in given.items():
            if (name := canonical(key)) in fields:
                is_choice = get_origin(fields[name].type) is Literal and isinstance(value, str)
                matched[name] = canonical(value) if is_choice else value
            else:
                others[key] = value
        return matched | cls._match_others(others, [*fields])

    @classmethod
    def _match_others(cls, others: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
        for key in others:
            raise ValueError(f"unknown key '{key}'. {suggest(canonical(key), known)}")
        return {}


class TermSection(Section):
    """Its keys also include the names of users' terms. The field `own` holds those that are on, as sorted pairs."""

    of_kind: ClassVar[registry.Kind]

    @classmethod
    def _own_value(cls, name: str, given: Any) -> Any:
        """False or 0 turns the term off."""
        raise NotImplementedError

    @classmethod
    def _match_others(cls, others: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
        own, names = {}, [*registry.registered(cls.of_kind)]
        for key, value in others.items():
            if (name := canonical(key)) not in names and not registry.is_reading_a_record():
                raise ValueError(f"unknown key '{key}'. {registry.advice(name, [*known, *names])}")
            try:
                own[name] = cls._own_value(name, value)
            except InputError as error:
                raise ValueError(f"{name}: {error}") from None
        return {OWN: sorted((name, value) for name, value in own.items() if value)}

    @pydantic.model_serializer(mode="wrap")
    def _with_own_terms_as_keys(self, serialise: Any) -> dict[str, Any]:
        values = serialise(self)
        own = dict(values.pop(OWN))
        return values | own


def built_in_or_own(kind: registry.Kind, built_in: tuple[str, ...]) -> BeforeValidator:
    """For a choice that users can add to."""

    def check(given: Any) -> str:
        if not registry.is_reading_a_record():
            registry.look_up(kind, canonical(given), dict.fromkeys(built_in))
        return canonical(given)

    return BeforeValidator(check)


@dataclass_transform(frozen_default=True)
def section[T](cls: type[T]) -> type[T]:
    """Makes a frozen dataclass that checks its values. Attribute docstrings become the help text."""
    config = pydantic.ConfigDict(extra="forbid", use_attribute_docstrings=True)
    checked: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=config)
    for base in cls.__bases__:  # pydantic reads only the docstrings in the class's own body
        for name, inherited in getattr(base, "__pydantic_fields__", {}).items():
            field = checked.__pydantic_fields__[name]
            field.description = field.description or inherited.description
    return checked


def build[T](cls: type[T], values: Any) -> T:
    """Checks nested plain values and returns them as `cls`."""
    try:
        return pydantic.TypeAdapter(cls).validate_python(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = ".".join(part for part in first["loc"] if isinstance(part, str) and part.isidentifier())
        if first["type"] == "value_error":
            cause = str(first["ctx"]["error"])
        elif first["type"] == "dataclass_type":
            cause = f"expected 'key: value' settings, not {reprlib.repr(first['input'])}"
        elif first["type"] == "missing":
            cause = "a value is missing"
        else:
            cause = f"{first['msg'].replace('Input should', 'should')} (got {reprlib.repr(first['input'])})"
        raise InputError(f"{where}: {cause}" if where else cause) from None


def build_stored[T](cls: type[T], values: Any) -> T:
    """Likewise from a run's record, which may name users' code that is not at hand."""
    with registry.reading_a_record():
        return build(cls, values)


def to_plain(settings: Any) -> dict[str, Any]:
    """Settings as dicts, lists, numbers and strings, ready for YAML or a checkpoint."""
    return pydantic.TypeAdapter(type(settings)).dump_python(settings, mode="json")


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, section by section. Keys may be dotted paths."""
    merged = dict(base)
    for path, value in changes.items():
        key, _, rest = canonical(path).partition(".")
        value = {rest: value} if rest else value
        old = merged.get(key)
        if isinstance(value, Mapping):
            merged[key] = merge(old if isinstance(old, Mapping) and key not in REPLACED_WHOLE else {}, value)
        elif value is not None or not isinstance(old, Mapping):  # an empty heading changes nothing
            merged[key] = value
    return merged


def changed[T](settings: T, changes: Mapping[str, Any]) -> T:
    """A checked copy, for example `changed(task, {"payload.mass": 5})`."""
    return build(type(settings), merge(to_plain(settings), changes))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Settings, nested or dotted, as one mapping from dotted paths."""
    flat: dict[str, Any] = {}
    for path, value in values.items():
        key, _, rest = canonical(path).partition(".")
        value = {rest: value} if rest else value
        is_section = isinstance(value, Mapping) and value and key not in REPLACED_WHOLE
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat
