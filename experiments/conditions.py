"""Prints the table of docs/shipped.md: `python -m experiments.conditions [POLICY]`."""

import random
import statistics
import sys
from collections.abc import Iterator
from typing import Any

from envsim import make_env
from envsim.config.loading import load_task
from envsim.config.task import Task
from experiments.evaluation import Evaluation, evaluate
from experiments.policies import policy_and_task, shipped_for
from heuristics.sizing.rule import ImpossibleJobError, by_rule

LAYOUTS, AGENTS, SEED = 500, 5, 0
LAYOUTS_PER_JOB, MAX_AGENTS = 2, 30
SEEN = "disc", "square", "rectangle", "triangle", "L", "T"
UNSEEN: dict[str, Any] = {
    "U": "U",
    "a cross": {"parts": [[[0, 1], [3, 1], [3, 2], [0, 2]], [[1, 0], [2, 0], [2, 3], [1, 3]]]},
    "a trapezoid": {"polygon": [[0, 0], [3, 0], [2.2, 2], [0.5, 2]]},
    "a hexagon": {"polygon": [[2, 0], [1, 1.73], [-1, 1.73], [-2, 0], [-1, -1.73], [1, -1.73]]},
}


def conditions() -> Iterator[tuple[str, dict[str, Any]]]:
    for count in 3, 5, 10, 20, 50, 100:
        yield f"{count} agents", {"agents.count": count}
    for name, shape in UNSEEN.items():
        yield f"Never seen: {name}", {"payload.shape": shape, "payload.size": 0.3}
    battery = 1.5 * (_measure("teacher", {}).energy or 0) / AGENTS
    yield f"Batteries of 1.5 times the teacher's mean use, {battery:.0f}", {"agents.battery": battery}
    yield "2 cm noise, 5% of rays lost, a step of delay", {"lidar": {"noise": 0.02, "dropout": 0.05}, "agents.delay": 1}
    yield "3 of 9 agents fail", {"agents": {"count": 9, "failure_share": 1 / 3}}
    yield "Differential drive", {"agents.drive": "differential"}
    yield "4 obstacles", {"obstacles.count": 4}
    yield "2 obstacles, both moving", {"obstacles": {"count": 2, "moving": 2}}
    yield "4 obstacles, 2 of them moving", {"obstacles": {"count": 4, "moving": 2}}


def _measure(source: str, changes: dict[str, Any]) -> Evaluation:
    policy, task = policy_and_task(source, load_task("floor", {"agents.count": AGENTS}), changes)
    return evaluate(task, policy, LAYOUTS, SEED)


def _random_jobs(source: str) -> str:
    """Each job is a shape, a size and a mass, with the team that `popt deploy` would pick. A refusal is a failure."""
    chance, results = random.Random(SEED), []
    policy, floor = policy_and_task(source, "floor", {"agents.formation": "even"})
    for number in range(LAYOUTS // LAYOUTS_PER_JOB):
        payload = {"shape": chance.choice(SEEN), "size": chance.uniform(0.2, 0.5), "mass": chance.uniform(1, 12)}
        job: Task = load_task(floor, {"payload": payload})
        try:
            job = load_task(job, {"agents.count": by_rule(job, MAX_AGENTS, "state" not in policy.reads).agents})
        except ImpossibleJobError:
            continue
        make_env(job, compile="any").reset()  # each job is too small to compile for, but all of them are not
        results.append(evaluate(job, policy, LAYOUTS_PER_JOB, SEED + number))
    steps = statistics.fmean([result.steps or 0 for result in results], [result.success for result in results])
    return f"{sum(result.success for result in results) * LAYOUTS_PER_JOB / LAYOUTS:.1%}, {steps:.0f}"


def main(policy: str | None = None) -> None:
    print("| Condition | Delivered, steps | The teacher |\n|---|---|---|")
    for name, changes in conditions():
        source = policy or shipped_for(load_task("floor", changes))
        results = _measure(source, changes), _measure("teacher", changes)
        print(f"| {name} |", *(f"{result.success:.1%}, {result.steps or 0:.0f} |" for result in results), flush=True)
    print(f"| Any payload, team by rule | {_random_jobs(policy or 'generalist')} | {_random_jobs('teacher')} |")


if __name__ == "__main__":
    main(*sys.argv[1:2])
