"""Settings laid over each other. A later layer wins, and a setting that was asked for takes effect or is refused."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envsim.config.schema import merge
from envsim.errors import InputError


@dataclass(frozen=True)
class Layer:
    """What one file, mapping or command line sets."""

    settings: Mapping[str, Any]  # by dotted path
    is_request: bool = True  # presets and stored runs are not: they also list settings that they do not use
    is_record: bool = False  # a stored listing of every setting

    def under(self, prefix: str) -> "Layer":
        return Layer({prefix + path: value for path, value in self.settings.items()}, self.is_request, self.is_record)


@dataclass(frozen=True)
class Need:
    """What a setting needs, to have any effect."""

    what: str  # as told to the user
    switches: tuple[str, ...]  # the settings that decide it
    is_met: Callable[[Any], object]
    unless_off: bool = False

    @property
    def or_off(self) -> "Need":
        """For an addition. Whoever asks to go without it gets that, whether or not it could have worked."""
        return dataclasses.replace(self, unless_off=True)

    def under(self, prefix: str) -> "Need":
        return dataclasses.replace(self, switches=tuple(prefix + switch for switch in self.switches))

    def complaint(self, path: str) -> str:
        return f"{path} would have no effect: it needs {self.what}"


def displacing(settings: Mapping[str, Any], displaces: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Adds what switches off the alternatives to these settings, which an earlier layer may have chosen."""
    switched_off = {path: off for given in settings for path, off in displaces.get(given, {}).items()}
    return dict(settings) | {path: off for path, off in switched_off.items() if path not in settings}


def merged(layers: Sequence[Layer]) -> dict[str, Any]:
    """As nested values."""
    return functools.reduce(merge, (layer.settings for layer in layers), {})


def last_setters(layers: Sequence[Layer]) -> dict[str, int]:
    """For each setting, the index of the layer that decides it."""
    return {path: index for index, layer in enumerate(layers) for path in layer.settings}


def unmet(needs: Mapping[str, Need], settings: object) -> dict[str, Need]:
    """Those of a table of needs that these checked settings leave without effect."""
    return {
        path: need
        for path, need in needs.items()
        if not need.is_met(settings) and not (need.unless_off and _is_off(operator.attrgetter(path)(settings)))
    }


def _is_off(value: Any) -> bool:
    return not any(value) if isinstance(value, tuple) else not value


def ignored_requests(layers: Sequence[Layer], without_effect: Mapping[str, Need]) -> dict[str, Need]:
    """Those that were asked for. One that a later layer switched off was overruled, not ignored."""
    setters = last_setters(layers)
    return {
        path: need
        for path, need in without_effect.items()
        if path in setters
        and layers[setters[path]].is_request
        and all(setters.get(switch, -1) <= setters[path] for switch in need.switches)
    }


def refuse(ignored: Mapping[str, Need]) -> None:
    if ignored:
        raise InputError("; ".join(need.complaint(path) for path, need in ignored.items()))
