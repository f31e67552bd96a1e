"""A study's numbers: each seed's, their summary, and the training curves."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from experiments.ablation.plan import Trial
from experiments.ablation.store import Store
from experiments.logs import SPEED, STEP, read_rows
from experiments.runs import Run
from experiments.statistics import Estimate, difference, mean_of
from experiments.validation import DELIVERED, PAPER_RETURN
from ippo import load_policy


class Measure(NamedTuple):
    """A figure that variants are compared by."""

    label: str
    column: str  # of a result's layouts
    when_delivered: bool = False


FIGURES = {
    "success": Measure("delivered share", "delivered"),
    "steps": Measure("steps, when delivered", "steps", when_delivered=True),
    "energy": Measure("energy, when delivered", "energy", when_delivered=True),
    "energy_all": Measure("energy, all episodes", "energy"),
    "paper_return": Measure("return under the full reward", "return"),
}
CURVES = {"episode/delivery_rate": "delivered share", "episode/paper_return": "return under the full reward"}
VALIDATED = dict(zip(CURVES, (DELIVERED, PAPER_RETURN), strict=True))
GOOD = 0.9  # delivered share


class Cost(NamedTuple):
    """Of one run. None where it never got there."""

    variant: str
    seed: int
    parameters: int
    frames_to_90: float | None
    seconds_to_90: float | None
    seconds: float


@dataclass(frozen=True)
class Cell:
    """One variant at one point, over its seeds."""

    variant: str
    setting: str | None
    value: float | None
    by_seed: dict[int | None, dict[str, Any]] = field(default_factory=dict)
    stale_seeds: set[int | None] = field(default_factory=set)  # whose runs other code trained

    @property
    def is_stale(self) -> bool:
        return bool(self.stale_seeds)

    def estimate(self, figure: str) -> Estimate | None:
        return mean_of(self.values(figure), figure == "success", -math.inf if figure == "paper_return" else 0)

    def values(self, figure: str) -> np.ndarray:
        """[seeds, layouts], with NaN where an episode does not count."""
        measure, results = FIGURES[figure], [self.by_seed[seed]["layouts"] for seed in sorted(self.by_seed)]  # type: ignore[type-var]
        values = np.array([each[measure.column] for each in results], float)
        return np.where([each["delivered"] for each in results], values, np.nan) if measure.when_delivered else values


class Difference(NamedTuple):
    """One cell less another, at the same point."""

    cell: Cell
    baseline: Cell

    def estimate(self, figure: str) -> Estimate | None:
        same_seeds = self.cell.by_seed.keys() == self.baseline.by_seed.keys()
        return difference(self.cell.values(figure), self.baseline.values(figure), same_seeds, figure == "success")

    def is_clear(self, figure: str) -> bool:
        """Whether its interval leaves out 0."""
        _, low, high = self.estimate(figure) or (0, None, None)
        return low is not None and high is not None and (low > 0 or high < 0)


def differences_of(cells: Sequence[Cell]) -> list[Difference]:
    """Of every later variant from every earlier one."""
    return [Difference(cell, baseline) for baseline, cell in itertools.combinations(cells, 2)]


def cells_of(trials: Sequence[Trial], store: Store) -> list[Cell]:
    """Leaves out what has failed."""
    cells: dict[tuple, Cell] = {}
    for trial in trials:
        if (path := store.result(trial)).exists():
            point = trial.variant, trial.setting, trial.value
            cell = cells.setdefault(point, Cell(*point))
            cell.by_seed[trial.seed] = json.loads(path.read_text())
            if store.is_stale(trial):
                cell.stale_seeds.add(trial.seed)
    return list(cells.values())


def curves_of(trials: Sequence[Trial], store: Store) -> dict[str, dict[int, dict[str, np.ndarray]]]:
    """By variant and seed: STEP, seconds and each of CURVES. A run that two variants share counts for the first."""
    curves: dict[str, dict[int, dict[str, np.ndarray]]] = defaultdict(dict)
    seen = set()
    for trial in trials:
        run = store.run_of(trial)
        if run and run.metrics.exists() and trial.source not in seen and store.result(trial).exists():
            seen.add(trial.source)
            curves[trial.variant][trial.seed or 0] = _curves_of_run(run)
    return curves


def costs_of(trials: Sequence[Trial], store: Store, curves: dict[str, dict[int, dict[str, np.ndarray]]]) -> list[Cost]:
    runs = {(trial.variant, trial.seed): run for trial in trials if (run := store.run_of(trial))}
    costs = []
    for variant, seeds in curves.items():
        for seed, curve in seeds.items():
            parameters = sum(weights.numel() for weights in load_policy(runs[variant, seed].folder).mean.parameters())
            good = np.flatnonzero(curve["episode/delivery_rate"] >= GOOD)
            frames, seconds = (float(curve[name][good[0]]) if len(good) else None for name in (STEP, "seconds"))
            costs.append(Cost(variant, seed, parameters, frames, seconds, float(curve["seconds"][-1])))
    return costs


def _curves_of_run(run: Run) -> dict[str, np.ndarray]:
    """By validation. A run without any has only its training episodes, which explore."""
    config, rows = run.config(), read_rows(run.metrics)
    frames = np.array([row[STEP] for row in rows])
    seconds = np.cumsum([config.ppo.frames * config.task.agents.count / row[SPEED] for row in rows])
    if run.validation.exists():
        points = read_rows(run.validation)
        curves = {name: np.array([row[key] for row in points]) for name, key in ({STEP: STEP} | VALIDATED).items()}
        return curves | {"seconds": np.interp(curves[STEP], [0, *frames], [0, *seconds])}

    # Means over the episodes that ended in the last max_steps steps. A shorter window would miss the time-outs.
    window = np.ones(min(len(rows), math.ceil(config.task.max_steps / config.ppo.rollout_steps)))
    counts = np.array([row["episode/count"] for row in rows])
    ended = np.convolve(counts, window, "valid")
    curves = {STEP: frames[len(window) - 1 :], "seconds": seconds[len(window) - 1 :]}
    for name in CURVES:
        sums = np.convolve(counts * [row.get(name, 0) for row in rows], window, "valid")
        curves[name] = sums / np.where(ended > 0, ended, np.nan)
    return curves
