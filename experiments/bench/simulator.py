"""The simulator's step, with lidar, reward and resets, beside VMAS's."""

import statistics
import time
from collections.abc import Callable, Iterator

import torch

from envsim import make_env
from experiments.bench import vmas_peer
from experiments.bench.figure import Figure

SIZES = (3, 200), (3, 4096), (10, 1024), (50, 64)  # agents, envs
HARDER = {"floor": {}, "floor, T among 4 obstacles": {"payload.shape": "T", "obstacles.count": 4}}
ROUNDS, ROUND_SECONDS = 5, 0.5


def figures() -> Iterator[Figure]:
    for agents, envs in SIZES:
        size, actions = f"{agents} agents x {envs} envs", torch.rand(envs, agents, 2) * 2 - 1
        steps = {"vmas": _vmas_step(actions), "paper": _our_step("paper", {}, actions)}
        steps |= {name: _our_step("floor", changes, actions) for name, changes in HARDER.items()}
        rates = {name: agents * envs * rate for name, rate in _rates(steps).items()}
        yield Figure(f"step of paper, {size}", rates["paper"], "agent-steps/s", "VMAS", rates["vmas"])
        for name in HARDER:
            yield Figure(f"step of {name}, {size}", rates[name], "agent-steps/s", "paper", rates["paper"])


def _our_step(task: str, changes: dict, actions: torch.Tensor) -> Callable[[], object]:
    env = make_env(task, actions.shape[0], actions.shape[1], changes=changes)
    env.reset()
    return lambda: env.step(actions)


def _vmas_step(actions: torch.Tensor) -> Callable[[], object]:
    env, per_agent = vmas_peer.make(*actions.shape[:2]), [action.contiguous() for action in actions.unbind(1)]
    return lambda: env.step(per_agent)


@torch.no_grad()
def _rates(steps: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Calls per second: the median of rounds that take turns, so that a busy moment hits all alike."""
    rounds: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            step()
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
                step()
                calls += 1
            rounds[name].append(calls / elapsed)
    return {name: statistics.median(rates) for name, rates in rounds.items()}
