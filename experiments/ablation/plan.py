"""From studies to the runs and evaluations that they need, each listed once, and to where each is kept."""

import functools
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envsim.config.limits import substeps
from envsim.config.loading import load_task
from envsim.config.schema import canonical, changed, to_plain
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.scene.regions import plan_regions
from experiments.ablation.study import Study, Variant
from experiments.config import Config, load_config, with_task
from experiments.policies import scripted_policy
from experiments.runs import CONFIG_FILE, MOVABLE, Run
from ippo.policy import check_fits

Source = Config | str
"""What makes a policy: a training run, or the name of a scripted one."""


@dataclass(frozen=True)
class Trial:
    """One evaluation of one policy: a row of a study's results."""

    variant: str
    source: Source
    task: Task
    episodes: int
    setting: str | None = None  # of the sweep that it belongs to
    value: float | None = None

    @property
    def seed(self) -> int | None:
        return self.source.seed if isinstance(self.source, Config) else None

    @functools.cached_property
    def identity(self) -> str:
        source = self.source if isinstance(self.source, str) else _identity(self.source)
        return _digest([source, to_plain(self.task), self.episodes])


def plan(study: Study, recipe: Config, options: Mapping[str, Any] | None = None) -> list[Trial]:
    """Checks every variant, so that a mistake shows before any training. `options` win over a variant's preset."""
    trials = []
    for variant in study.variants:
        try:
            trials += _trials_of(variant, study, recipe, options or {})
        except InputError as error:
            raise InputError(f"variant '{variant.name}': {error}") from None
    budgets = {t.variant: t.source.ppo.iterations * t.source.ppo.frames for t in trials if isinstance(t.source, Config)}
    if len(set(budgets.values())) > 1:
        listed = ", ".join(f"'{name}' {frames:,}" for name, frames in budgets.items())
        raise InputError(f"variants must get equal budgets of iterations x num_envs x rollout_steps, not {listed}")
    return trials


def _trials_of(variant: Variant, study: Study, recipe: Config, options: Mapping[str, Any]) -> list[Trial]:
    config = load_config(to_plain(recipe), with_task(variant.config or {}, None), options, study.train, variant.train)
    if variant.policy:
        sources: list[Source] = [canonical(variant.policy)]
        task = load_task(config.task, scripted_policy(variant.policy).needs)
    else:
        sources, task = [changed(config, {"seed": seed}) for seed in study.seed_list], config.task
    task = load_task(task, variant.test)
    points: list[tuple[Any, ...]] = [(task, study.episodes)]
    for sweep in study.sweeps if variant.sweeps else ():
        for value in sweep.values:
            points.append((load_task(task, {sweep.setting: value}), study.sweep_episodes, sweep.setting, value))
    for played, *_ in points:
        substeps(played), plan_regions(played)
        if variant.policy:
            scripted_policy(variant.policy).check(played)
        else:
            check_fits(config.task, config.network, played)
    return [Trial(variant.name, source, *point) for source in sources for point in points]


class Store:
    """A folder of runs and results. They are found by their settings, so studies share them and carry on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        found = (Run(path.parent) for path in sorted(folder.glob(f"training/*/*/{CONFIG_FILE}")))
        self._runs = {_identity(run.config()): run for run in found}

    def run_of(self, trial: Trial) -> Run | None:
        """Named variant/seed, so that TensorBoard's filter picks out a variant and overlays its seeds."""
        config, variant = trial.source, trial.variant
        if not isinstance(config, Config):
            return None
        if _identity(config) not in self._runs:
            run = Run(self.folder / "training" / slug(variant) / f"seed-{config.seed}")
            if run in self._runs.values():  # the name has served other settings
                other_name = f"{slug(variant)}-{_identity(changed(config, {'seed': 0}))[:6]}"
                run = Run(run.folder.parent.with_name(other_name) / run.folder.name)
            self._runs[_identity(config)] = run
        return self._runs[_identity(config)]

    def result(self, trial: Trial) -> Path:
        return self.folder / "evaluations" / f"{trial.identity}.json"


def slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.casefold()))[:60] or "unnamed"


@functools.cache
def _identity(config: Config) -> str:
    return _digest({key: value for key, value in to_plain(config).items() if key not in MOVABLE})


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]
