"""Times functions side by side."""

import statistics
import time
from collections.abc import Callable

import torch

ROUNDS, ROUND_SECONDS = 5, 0.5


@torch.no_grad()
def calls_per_second(steps: dict[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """The median of rounds that take turns, so that a busy moment hits all alike."""
    rates: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            step()
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
                step()
                calls += 1
            rates[name].append(calls / elapsed)
    return {name: statistics.median(each) for name, each in rates.items()}
