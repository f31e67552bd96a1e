"""A study's numbers: each seed's, their summary, and the training curves."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from experiments.ablation.plan import Trial
from experiments.ablation.store import Store
from experiments.config import Config
from experiments.logs import SPEED, STEP, read_rows
from experiments.statistics import Estimate, across_seeds
from ippo import load_policy


class Measure(NamedTuple):
    """A figure that variants are compared by."""

    label: str
    lowest: float = -math.inf
    highest: float = math.inf


FIGURES = {
    "success": Measure("delivered share", lowest=0, highest=1),
    "steps": Measure("steps, when delivered", lowest=0),
    "energy": Measure("energy, when delivered", lowest=0),
    "paper_return": Measure("return under the full reward"),
}
CURVES = {"episode/delivery_rate": "delivered share", "episode/paper_return": "return under the full reward"}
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
        values = [result[figure] for result in self.by_seed.values() if result[figure] is not None]
        return across_seeds(values, FIGURES[figure].lowest, FIGURES[figure].highest) if values else None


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
        config, run = trial.source, store.run_of(trial)
        if isinstance(config, Config) and run and config not in seen and store.result(trial).exists():
            seen.add(config)
            curves[trial.variant][config.seed] = _smoothed(read_rows(run.metrics), run.config())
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


def _smoothed(rows: list[dict[str, float]], config: Config) -> dict[str, np.ndarray]:
    """Means over the episodes that ended in the last max_steps steps. A shorter window would miss the time-outs."""
    window = np.ones(min(len(rows), math.ceil(config.task.max_steps / config.ppo.rollout_steps)))
    counts = np.array([row["episode/count"] for row in rows])
    ended = np.convolve(counts, window, "valid")
    seconds = np.cumsum([config.ppo.frames * config.task.agents.count / row[SPEED] for row in rows])
    curves = {STEP: np.array([row[STEP] for row in rows])[len(window) - 1 :], "seconds": seconds[len(window) - 1 :]}
    for name in CURVES:
        sums = np.convolve(counts * [row.get(name, 0) for row in rows], window, "valid")
        curves[name] = sums / np.where(ended > 0, ended, np.nan)
    return curves
