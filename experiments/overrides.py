"""Env groups and stages override a run's settings, but not those that the user asks for on top of them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from envsim.config.layers import Layer, last_setters
from envsim.config.needs import DISPLACES
from envsim.config.schema import flatten
from envsim.errors import InputError


def with_later_requests_winning(values: Mapping[str, Any], layers: Sequence[Layer]) -> dict[str, Any]:
    """`values` are the merged layers. What is malformed in them is left for the schema to name."""
    values = dict(values)
    if _is_list_of_mappings(values.get("mix")):
        values["mix"] = _mix_without(values["mix"], _requests_after("mix", layers))
    if _is_list_of_mappings(values.get("stages")) and "ppo.learning_rate" in _requests_after("stages", layers):
        values["stages"] = [{**stage, "learning_rate": None} for stage in values["stages"]]
    return values


def clashes(path: str, requests: Mapping[str, Any]) -> bool:
    """Whether a value for `path`, as a config spells it, would undo one of the requests."""
    alternatives = DISPLACES.get(path.removeprefix("task."), {})
    return path in requests or any(requests.get(f"task.{alternative}") for alternative in alternatives)


def _is_list_of_mappings(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value)


def _requests_after(path: str, layers: Sequence[Layer]) -> dict[str, Any]:
    setters = last_setters(layers)
    return {
        later: layers[index].settings[later]
        for later, index in setters.items()
        if index > setters[path] and layers[index].is_request
    }


def _mix_without(mix: Sequence[Mapping[str, Any]], requests: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    if not _is_list_of_mappings([group.get("task") or {} for group in mix]):
        return mix
    before = [flatten(group.get("task") or {}) for group in mix]
    after = [{path: value for path, value in own.items() if not clashes(f"task.{path}", requests)} for own in before]
    for first, second in itertools.combinations(range(len(mix)), 2):
        if after[first] == after[second] and before[first] != before[second]:
            erased = sorted((before[first] | before[second]).keys() - after[first].keys())
            raise InputError(
                f"{', '.join(f'task.{path}' for path in erased)} sets env groups {first + 1} and {second + 1} "
                "of the mix apart, so it cannot be given for all. Leave it out, or give another mix."
            )
    return [group if new == old else {**group, "task": new} for group, old, new in zip(mix, before, after, strict=True)]
