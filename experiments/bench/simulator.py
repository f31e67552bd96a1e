"""The simulator's step, with lidar, reward and resets, beside VMAS's."""

import itertools
from collections.abc import Callable, Iterator

import torch

from envsim import make_env
from experiments.bench import vmas_peer
from experiments.bench.figure import Figure
from experiments.bench.timing import calls_per_second

SIZES = (3, 200), (3, 4096), (10, 1024), (50, 64)  # agents, envs
HARDER = {"floor": {}, "floor, T among 4 obstacles": {"payload.shape": "T", "obstacles.count": 4}}
ALL_TEAMS, ALL_BATCHES = (1, 2, 3, 7, 50, 256), (1, 7, 64, 1001, 4096, 65536)
MOST_PAIRS = 256**2 * 64  # of agents in a batch


def figures() -> Iterator[Figure]:
    for agents, envs in SIZES:
        size, actions = f"{agents} agents x {envs} envs", torch.rand(envs, agents, 2) * 2 - 1
        steps = {"vmas": _vmas_step(actions), "paper": _our_step("paper", {}, actions)}
        steps |= {name: _our_step("floor", changes, actions) for name, changes in HARDER.items()}
        rates = {name: agents * envs * rate for name, rate in calls_per_second(steps).items()}
        yield Figure(f"step of paper, {size}", rates["paper"], "agent-steps/s", "VMAS", rates["vmas"])
        for name in HARDER:
            yield Figure(f"step of {name}, {size}", rates[name], "agent-steps/s", "paper", rates["paper"])


def all_sizes() -> Iterator[Figure]:
    """More briefly: one round each, which for the largest is a single step."""
    for agents, envs in itertools.product(ALL_TEAMS, ALL_BATCHES):
        if agents**2 * envs <= MOST_PAIRS:
            actions = torch.rand(envs, agents, 2) * 2 - 1
            steps = {"compiled": _our_step("paper", {}, actions), "eager": _our_step("paper", {}, actions, False)}
            rates = calls_per_second(steps | {"vmas": _vmas_step(actions)}, rounds=1)
            for name in steps:
                ours, theirs = (agents * envs * rates[whose] for whose in (name, "vmas"))
                yield Figure(f"{name} step, {agents} agents x {envs} envs", ours, "agent-steps/s", "VMAS", theirs)


def _our_step(task: str, changes: dict, actions: torch.Tensor, compile: bool = True) -> Callable[[], object]:
    env = make_env(task, actions.shape[0], actions.shape[1], compile=compile, changes=changes)
    env.reset()
    return lambda: env.step(actions)


def _vmas_step(actions: torch.Tensor) -> Callable[[], object]:
    env, per_agent = vmas_peer.make(*actions.shape[:2]), [action.contiguous() for action in actions.unbind(1)]
    return lambda: env.step(per_agent)
