"""Times functions side by side."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping

import torch

ROUNDS, ROUND_SECONDS = 5, 0.5


def now() -> float:
    """In seconds, once a GPU has done what it was asked to."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


@torch.no_grad()
def time_round(step: Callable[[], object]) -> float:
    """Calls per second."""
    step()
    start, calls = now(), 0
    while time.perf_counter() - start < ROUND_SECONDS:
        step()
        calls += 1
    return calls / (now() - start)


def median_of_rounds(timers: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> dict[str, float]:
    """The timers take turns, so that a busy moment hits all alike."""
    rates = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in rates) for name in timers}


def calls_per_second(steps: Mapping[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    return median_of_rounds({name: functools.partial(time_round, step) for name, step in steps.items()}, rounds)
