"""The simulator's step, with lidar, reward and resets, beside VMAS's."""

import contextlib
import functools
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from envsim import InputError, make_env
from envsim.terms.rewards import reward
from envsim.terms.transition import Transition
from experiments.bench import vmas_peer
from experiments.bench.figure import Figure
from experiments.bench.timing import calls_per_second, median_of_rounds, time_round

SIZES = {  # agents, envs
    "cpu": [(3, 200), (3, 4096), (10, 1024), (50, 64)],
    "cuda": [(3, 200), (3, 4096), (3, 262_144), (10, 65_536), (50, 4096)],
}
NOISY = {"lidar.noise": 0.01, "lidar.dropout": 0.02}
HARDER = {"floor": {}, "floor, T among 4 obstacles": {"payload.shape": "T", "obstacles.count": 4}}
ALL_TEAMS, ALL_BATCHES = (1, 2, 3, 7, 50, 256), (1, 7, 64, 1001, 4096, 65536)
MOST_PAIRS = 256**2 * 64  # of agents in a batch


def figures(device: torch.device, baseline: Path | None = None) -> Iterator[Figure]:
    """`baseline` is the source of another version of PoPT, which the harder tasks are timed against."""
    for agents, envs in SIZES[device.type]:
        size, actions = f"{agents} agents x {envs} envs", _random_actions(envs, agents, device)
        steps = {"vmas": _vmas_step(actions), "paper": _our_step("paper", {}, actions)}
        steps["noisy"] = _our_step("paper", NOISY, actions)
        steps |= {name: _our_step("floor", changes, actions) for name, changes in HARDER.items()}
        steps["own"] = _our_step("paper", {f"reward.{_register_term()}": 1}, actions)
        steps["map"] = _our_step("floor", {"map": "generated"}, actions)
        with contextlib.ExitStack() as stack:
            timers: dict[str, Callable[[], float]] = {
                name: functools.partial(time_round, step) for name, step in steps.items()
            }
            for name, changes in HARDER.items() if baseline else ():
                timers[f"earlier {name}"] = stack.enter_context(_baseline_timer(baseline, changes, actions))
            rates = {name: agents * envs * rate for name, rate in median_of_rounds(timers).items()}
        yield Figure(f"step of paper, {size}", rates["paper"], "agent-steps/s", "VMAS", rates["vmas"])
        yield Figure("  with lidar noise and lost rays", rates["noisy"], "agent-steps/s", "clean", rates["paper"])
        yield Figure("  with a reward term of one's own", rates["own"], "agent-steps/s", "plain", rates["paper"])
        for name in HARDER:
            peer, theirs = ("the baseline", rates[f"earlier {name}"]) if baseline else ("paper", rates["paper"])
            yield Figure(f"  {name}", rates[name], "agent-steps/s", peer, theirs)
        yield Figure("  floor on a map", rates["map"], "agent-steps/s", "floor", rates["floor"])
    actions = _random_actions(1, 1, device)
    rates = calls_per_second({"eager": _our_step("paper", {}, actions, False), "vmas": _vmas_step(actions)})
    yield Figure("eager step of paper, 1 agent x 1 env", rates["eager"], "agent-steps/s", "VMAS", rates["vmas"])


def all_sizes(device: torch.device) -> Iterator[Figure]:
    """More briefly: one round each, which for the largest is a single step."""
    for agents, envs in itertools.product(ALL_TEAMS, ALL_BATCHES):
        if agents**2 * envs <= MOST_PAIRS:
            actions = _random_actions(envs, agents, device)
            steps = {"compiled": _our_step("paper", {}, actions), "eager": _our_step("paper", {}, actions, False)}
            rates = calls_per_second(steps | {"vmas": _vmas_step(actions)}, rounds=1)
            for name in steps:
                ours, theirs = (agents * envs * rates[whose] for whose in (name, "vmas"))
                yield Figure(f"{name} step, {agents} agents x {envs} envs", ours, "agent-steps/s", "VMAS", theirs)


def _register_term() -> str:
    @reward()
    def benchmarked(step: Transition) -> torch.Tensor:
        return -step.actions.length() * (step.after.agents.position - step.after.payloads.position).length()

    return benchmarked.__name__


def _random_actions(envs: int, agents: int, device: torch.device) -> torch.Tensor:
    return torch.rand(envs, agents, 2, device=device) * 2 - 1


def _our_step(task: str, changes: dict, actions: torch.Tensor, compile: bool = True) -> Callable[[], object]:
    env = make_env(task, actions.shape[0], actions.shape[1], device=actions.device, compile=compile, changes=changes)
    env.reset()
    return lambda: env.step(actions)


@contextlib.contextmanager
def _baseline_timer(source: Path | None, changes: dict, actions: torch.Tensor) -> Iterator[Callable[[], float]]:
    """Times a round of `floor` in a process that imports the other version."""
    arguments = json.dumps({"num_envs": actions.shape[0], "num_agents": actions.shape[1], "changes": changes})
    command = [sys.executable, str(Path(__file__).with_name("baseline_peer.py")), arguments]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(source)}, **pipes) as process:

        def timer() -> float:
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise InputError(f"the baseline in {source} did not run")
            return float(answer)

        timer()  # waits for its build
        yield timer


def _vmas_step(actions: torch.Tensor) -> Callable[[], object]:
    env = vmas_peer.make(actions.shape[0], actions.shape[1], device=actions.device)
    per_agent = [action.contiguous() for action in actions.unbind(1)]
    return lambda: env.step(per_agent)
