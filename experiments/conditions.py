"""Prints the table of docs/shipped.md: `python -m experiments.conditions [POLICY] [--layouts N]`."""

import argparse
import random
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from envsim import make_env
from envsim.config.loading import load_task
from envsim.config.schema import canonical, flatten, to_plain
from envsim.config.task import Task
from envsim.env import Env
from envsim.policy import Group, Policy
from envsim.terms.observations import observation_layout
from experiments.config import load_config
from experiments.evaluation import Evaluation, evaluate
from experiments.policies import policy_and_task, shipped_for
from experiments.runs import Run
from heuristics.sizing.domain import checked_task
from heuristics.sizing.rule import by_rule
from ippo.io.checkpoints import shipped_names

LAYOUTS, AGENTS, SEED = 500, 5, 0
LAYOUTS_PER_JOB, MAX_AGENTS = 2, 30
SEEN = "disc", "square", "rectangle", "triangle", "L", "T"
NOT_OF_THE_CONDITION = "agents.count", "agents.formation", "observation.", "reward."
UNSEEN: dict[str, Any] = {
    "U": "U",
    "a cross": {"parts": [[[0, 1], [3, 1], [3, 2], [0, 2]], [[1, 0], [2, 0], [2, 3], [1, 3]]]},
    "a trapezoid": {"polygon": [[0, 0], [3, 0], [2.2, 2], [0.5, 2]]},
    "a hexagon": {"polygon": [[2, 0], [1, 1.73], [-1, 1.73], [-2, 0], [-1, -1.73], [1, -1.73]]},
}
FAR = 7.0  # m


class Condition(NamedTuple):
    name: str
    changes: dict[str, Any]  # to `floor`
    origin: float = 0.0  # m from the arena's centre


class MovedOrigin(Policy):
    """Gives a policy its goal and position in a frame whose origin is `distance` from the arena's centre, in m."""

    def __init__(self, policy: Policy, distance: float) -> None:
        self._policy, self._centre = policy, (0.8 * distance, -0.6 * distance)

    def check(self, task: Task) -> None:
        self._policy.check(task)

    def start(self, env: Env) -> Tensor:
        self._layout = observation_layout(env.task)
        return self._policy.start(env)

    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        obs = groups["sensors"].clone()
        for name in self._layout.keys() & {"goal", "position"}:
            obs[..., self._layout[name]] += obs.new_tensor(self._centre)
        return self._policy.act({"sensors": obs}, memory)


def conditions(layouts: int) -> Iterator[Condition]:
    for count in 3, 5, 10, 20, 50, 100:
        yield Condition(f"{count} agents", {"agents.count": count})
    for name, shape in UNSEEN.items():
        yield Condition(f"Shape: {name}", {"payload.shape": shape, "payload.size": 0.3})
    battery = 1.5 * (_measure("teacher", _task({}), layouts).energy or 0) / AGENTS
    yield Condition(f"Batteries of 1.5 times the teacher's mean use, {battery:.0f}", {"agents.battery": battery})
    errors = {"lidar": {"noise": 0.02, "dropout": 0.05}, "agents.delay": 1}
    yield Condition("2 cm noise, 5% of rays lost, a step of delay", errors)
    yield Condition("3 of 9 agents fail", {"agents": {"count": 9, "failure_share": 1 / 3}})
    yield Condition("Differential drive", {"agents.drive": "differential"})
    yield from _in_a_room("", {}, box=0.6)
    yield Condition("4 obstacles", {"obstacles.count": 4})
    yield Condition("2 obstacles, both moving", {"obstacles": {"count": 2, "moving": 2}})
    yield Condition("4 obstacles, 2 of them moving", {"obstacles": {"count": 4, "moving": 2}})
    # With a smaller box, the arena would grow to 8 m to fit the obstacles, and hide it from most agents.
    yield from _in_a_room("4 obstacles; ", {"obstacles.count": 4}, box=0.75)


def _in_a_room(prefix: str, changes: dict[str, Any], box: float) -> Iterator[Condition]:
    """What a real room and real robots bring, one at a time and then together. `box` is for the largest, in m."""
    walls, largest = {"lidar.sees_walls": True}, {"agents.radius": 0.15, "payload.size": box}
    for name, more, origin in (
        (f"the origin {FAR:g} m away", {}, FAR),
        ("the lidar sees walls", walls, 0),
        ("robots of 0.1 m radius, a 0.5 m box", {"agents.radius": 0.1, "payload.size": 0.5}, 0),
        (f"robots of 0.15 m radius, a {box:g} m box", largest, 0),
        ("those robots, with walls and that origin", largest | walls, FAR),
    ):
        yield Condition((prefix + name).capitalize(), changes | more, origin)


def random_jobs(count: int) -> list[Task]:
    """Each is a shape, a size and a mass, with the team that the rule picks for a policy that goes by its sensors."""
    chance, jobs = random.Random(SEED), []
    for _ in range(count):
        payload = {"shape": chance.choice(SEEN), "size": chance.uniform(0.2, 0.5), "mass": chance.uniform(1, 12)}
        job = load_task(checked_task(), {"payload": payload})
        team = by_rule(job, MAX_AGENTS, by_sensors=True)
        jobs.append(load_task(job, {"agents.count": team.agents if team else MAX_AGENTS}))
    return jobs


def trained_on(source: str, tasks: Sequence[Task]) -> str:
    """Whether the policy's training drew these tasks: yes, no, or with which other team sizes."""
    run = Run(Path(source))
    if not run.exists and canonical(source) not in shipped_names():
        return "unknown"
    config = run.config() if run.exists else load_config(source)
    parts = config.group_tasks or [config.task]
    teams = [{part.agents.count for part in parts if _rng(part, task)} for task in tasks]
    if not all(teams):
        return "in part" if any(teams) else "no"
    if all(task.agents.count in sizes for task, sizes in zip(tasks, teams, strict=True)):
        return "yes"
    return f"with {', '.join(map(str, sorted(set().union(*teams))))} agents"


def _rng(trained: Task, asked: Task) -> bool:
    """Whether every episode of `asked` could be one of `trained`, but for the team's size."""
    drawn = _condition(trained)
    return all(_is_within(value, drawn[key]) for key, value in _condition(asked).items())


def _condition(task: Task) -> dict[str, Any]:
    payload = task.payload
    settings = {
        key: value for key, value in flatten(to_plain(task)).items() if not key.startswith(NOT_OF_THE_CONDITION)
    }
    sizes = [size for outline in payload.outlines for size in payload.size_range(outline)]
    return settings | {"payload.shape": set(payload.shape), "payload.size": [min(sizes), max(sizes)]}


def _is_within(asked: Any, drawn: Any) -> bool:
    match asked, drawn:
        case [float(low), float(high)], [float(lowest), float(highest)]:
            return lowest <= low and high <= highest
        case set(), set():
            return asked <= drawn
    return asked == drawn


def _task(changes: dict[str, Any]) -> Task:
    return load_task(load_task("floor", {"agents.count": AGENTS}), changes)


def _measure(source: str, task: Task, layouts: int, origin: float = 0.0) -> Evaluation:
    policy, task = policy_and_task(source, task)
    if origin and "sensors" in policy.reads:
        policy = MovedOrigin(policy, origin)
    return evaluate(task, policy, layouts, SEED)


def _measure_jobs(source: str, jobs: Sequence[Task]) -> list[Evaluation]:
    policy, own = policy_and_task(source, checked_task())
    results = []
    for number, job in enumerate(jobs):
        task = load_task(own, {"payload": to_plain(job.payload), "agents.count": job.agents.count})
        make_env(task, compile="any").reset()  # each job is too small to compile for, but all of them are not
        results.append(evaluate(task, policy, LAYOUTS_PER_JOB, SEED + number))
    return results


def _cell(results: Sequence[Evaluation]) -> str:
    """The delivered share and the mean steps of a delivery, over results of equally many layouts."""
    shares = [result.success for result in results]
    if not any(shares):
        return "0.0%"
    return f"{statistics.fmean(shares):.1%}, {statistics.fmean([result.steps or 0 for result in results], shares):.0f}"


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(policy: str | None = None, layouts: int = LAYOUTS) -> None:
    """In each row the policy and the teacher have the same team and the same layouts."""
    print("| Condition | Trained on | Delivered, steps | The teacher |\n|---|---|---|---|")
    for name, changes, origin in conditions(layouts):
        task = _task(changes)
        source = policy or shipped_for(task)
        cells = (_cell([_measure(player, task, layouts, origin)]) for player in (source, "teacher"))
        _print_row(name, "no" if origin else trained_on(source, [task]), *cells)

    source, jobs = policy or "generalist", random_jobs(max(1, layouts // LAYOUTS_PER_JOB))
    name = f"Any payload, {statistics.fmean(job.agents.count for job in jobs):.1f} agents on average"
    _print_row(name, trained_on(source, jobs), *(_cell(_measure_jobs(player, jobs)) for player in (source, "teacher")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", nargs="?", metavar="POLICY", help="(default: the shipped policy for each row)")
    parser.add_argument("--layouts", type=int, default=LAYOUTS, metavar="N", help=f"per row (default: {LAYOUTS})")
    main(**vars(parser.parse_args()))
