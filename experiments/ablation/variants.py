"""Each variant's config: the recipe, then its preset, the study's settings, its own, and last what the user typed."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from envsim.config.layers import Layer, Need, refuse
from envsim.config.loading import task_layer
from envsim.errors import InputError
from experiments import needs
from experiments.ablation.finished import as_recipe
from experiments.ablation.study import Study, Variant
from experiments.config import Config, Part, config_of, former_config, ignored_in, part_of, parts_of, stacked
from experiments.overrides import clashes
from experiments.runs import MOVABLE

NAMED_TASK = "--task"  # stands for the task that a part names, among the paths of its settings
_UNSET = object()  # None is a value


@contextlib.contextmanager
def blaming(variant: Variant) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"variant '{variant.name}': {error}") from None


class VariantConfig(NamedTuple):
    config: Config
    former: Config | None  # what 0.2.0 trained for it


def variant_configs(
    study: Study, recipe: Any, options: Mapping[str, Any], task: str | None
) -> dict[str, VariantConfig]:
    """By name. `options` and `task` are what the user typed."""
    first, shared, typed = [*parts_of(recipe), part_of({"task": task})], part_of(study.train), part_of(options)
    requests = dict(typed.own.settings) | ({NAMED_TASK: task} if task else {})
    _refuse_seed([*first, shared, typed])
    _refuse_clashes(study.variants, requests)

    configs, own_settings, ignored = {}, {}, []
    for variant in study.variants:
        with blaming(variant):
            preset, own = parts_of(variant.config or {}), part_of(variant.train)
            _refuse_seed([*preset, own])
            of_study = [Part(part.own) if task else part for part in (*preset, shared, own)]
            layers = stacked([*first, *of_study, typed], keeps_task=True)
            if variant.runs:
                layers = _of_the_task(stacked([as_recipe(variant.runs), first[-1], *of_study, typed], keeps_task=True))
            config = config_of(layers)
            configs[variant.name] = VariantConfig(config, former_config(layers))
            _refuse_unused(variant, own, config)
        own_settings[variant.name] = _settings_of([*preset, own])
        if variant.is_trained:
            ignored.append(ignored_in(config, layers))
    refuse(common_to_all(ignored))

    for one, other in itertools.combinations([variant for variant in study.variants if not variant.runs], 2):
        if (configs[one.name].config, one.policy, one.test) == (configs[other.name].config, other.policy, other.test):
            _refuse_erasing({variant.name: own_settings[variant.name] for variant in (one, other)}, requests)
    return configs


def _of_the_task(layers: Sequence[Layer]) -> list[Layer]:
    """And where to compute, which is all that an evaluation reads."""

    def kept(layer: Layer) -> dict[str, Any]:
        return {path: value for path, value in layer.settings.items() if path.startswith("task.") or path in MOVABLE}

    return [dataclasses.replace(layer, settings=kept(layer)) for layer in layers]


def common_to_all(ignored: Sequence[Mapping[str, Need]]) -> dict[str, Need]:
    """A setting that variants share need have an effect in only one of them."""
    return {path: need for each in ignored for path, need in each.items() if all(path in other for other in ignored)}


def _settings_of(parts: Sequence[Part]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for part in parts:
        settings |= part.own.settings
        if part.task:
            settings[NAMED_TASK] = part.task
    return settings


def _refuse_seed(parts: Sequence[Part]) -> None:
    if any("seed" in part.own.settings and part.own.is_request for part in parts):
        raise InputError("seed would have no effect: a study sets its own. Use --seeds K, or `seeds` in its file")


def _refuse_unused(variant: Variant, own: Part, config: Config) -> None:
    """What sets a variant apart must do so, whichever layer has switched it off."""
    if not variant.is_trained:
        for path in own.own.settings:
            if not path.startswith("task."):
                raise InputError(
                    f"{path} would have no effect: policy {variant.policy or variant.runs[0]} is not trained"
                )
    if own.own.is_request:
        refuse({path: need for path, need in needs.without_effect(config).items() if path in own.own.settings})


def _refuse_clashes(variants: Sequence[Variant], requests: Mapping[str, Any]) -> None:
    trains, tests = {}, {}
    for variant in variants:
        with blaming(variant):
            trains[variant.name] = _settings_of([part_of(variant.train)])
        tests[variant.name] = task_layer(variant.test).under("task.").settings
    _refuse_erasing({variant.name: trains[variant.name] for variant in variants if variant.is_trained}, requests)
    for name, test in tests.items():
        for path in test:
            if clashes(path, requests):
                raise InputError(f"{path} cannot be given for all variants: the `test` of '{name}' sets it")


def _refuse_erasing(variants: Mapping[str, Mapping[str, Any]], requests: Mapping[str, Any]) -> None:
    """Refuses a request for a setting in which these variants differ."""
    for (name, own), (other_name, other) in itertools.combinations(variants.items(), 2):
        for path in {**own, **other}:
            if clashes(path, requests) and own.get(path, _UNSET) != other.get(path, _UNSET):
                raise InputError(
                    f"{path} sets the variants '{name}' and '{other_name}' apart, so it cannot be given for all"
                )
