"""From a study to the runs and evaluations that it needs."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envsim.config.layers import refuse, unmet
from envsim.config.limits import substeps
from envsim.config.loading import load_task, overlaid
from envsim.config.needs import NEEDS
from envsim.config.schema import canonical, changed, flatten
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.scene.regions import plan_regions
from experiments.ablation.finished import Finished, finished
from experiments.ablation.study import DEFAULT_RECIPE, Study, Variant
from experiments.ablation.variants import blaming, common_to_all, variant_configs
from experiments.config import Config
from experiments.policies import refuse_rewards, scripted_policy
from ippo import load_policy
from ippo.policy import NetworkPolicy, check_fits

Source = Config | Finished | str
"""What makes a policy: a training run, one that is done already, or the name of a scripted one."""


@dataclass(frozen=True)
class Trial:
    """One evaluation of one policy: a row of a study's results."""

    variant: str
    source: Source
    task: Task
    episodes: int
    device: str
    compile: bool
    setting: str | None = None  # of the sweep that it belongs to
    value: float | None = None
    former: Config | None = None  # what 0.2.0 trained for it, but for the seed

    @property
    def seed(self) -> int | None:
        return None if isinstance(self.source, str) else self.source.seed


def plan(
    study: Study, recipe: Any = DEFAULT_RECIPE, options: Mapping[str, Any] | None = None, task: str | None = None
) -> list[Trial]:
    """Checks every variant, so that a mistake shows before any training. `options` and `task` win over the study."""
    configs, trials = variant_configs(study, recipe, options or {}, task), []
    for variant in study.variants:
        with blaming(variant):
            trials += _trials_of(variant, study, *configs[variant.name])
    for sweep in study.sweeps:
        _check_sweep(canonical(sweep.setting), [trial for trial in trials if trial.setting == sweep.setting])
    budgets = {t.variant: t.source.ppo.iterations * t.source.ppo.frames for t in trials if isinstance(t.source, Config)}
    if len(set(budgets.values())) > 1:
        listed = ", ".join(f"'{name}' {frames:,}" for name, frames in budgets.items())
        raise InputError(f"variants must get equal budgets of iterations x num_envs x rollout_steps, not {listed}")
    return trials


def _trials_of(variant: Variant, study: Study, config: Config, former: Config | None) -> list[Trial]:
    if variant.policy:
        sources: list[Source] = [canonical(variant.policy)]
        task = overlaid(config.task, scripted_policy(variant.policy).needs)
    elif variant.runs:
        sources, task = [*finished(variant.runs)], config.task
    else:
        sources, task = [changed(config, {"seed": seed}) for seed in study.seed_list], config.task
    refuse_rewards(flatten(variant.test))
    main = Trial(variant.name, sources[0], load_task(task, variant.test), study.episodes, config.device, config.compile)
    points = [main] + [
        dataclasses.replace(
            main,
            task=overlaid(main.task, {sweep.setting: value}),
            episodes=study.sweep_episodes,
            setting=sweep.setting,
            value=value,
        )
        for sweep in study.sweeps
        if variant.sweeps
        for value in sweep.values
    ]
    for point in points:
        substeps(point.task)  # these two refuse a task that cannot be simulated
        if not point.task.map:
            plan_regions(point.task)
        if variant.policy:
            scripted_policy(variant.policy).check(point.task)
        elif variant.runs:
            NetworkPolicy(load_policy(variant.runs[0])).check(point.task)
        else:
            check_fits(config.task, config.network, point.task)
    return [dataclasses.replace(point, source=source, former=former) for source in sources for point in points]


def _check_sweep(path: str, trials: Sequence[Trial]) -> None:
    """It may leave a baseline unmoved, but not every variant."""
    if not trials:
        raise InputError(f"the sweep of {path} would have no effect: every variant has `sweeps: false`")
    refuse_rewards([path])
    if path in NEEDS:
        need = {path: dataclasses.replace(NEEDS[path], unless_off=False)}
        refuse(common_to_all([unmet(need, trial.task) for trial in trials]))
