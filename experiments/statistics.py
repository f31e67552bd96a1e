"""95% intervals."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Estimate(NamedTuple):
    mean: float
    low: float | None  # None with a single sample
    high: float | None


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Of a share. Unlike the normal approximation, it stays honest near 0 and 1."""
    z = statistics.NormalDist().inv_cdf(0.975)
    centre = (successes + z**2 / 2) / (trials + z**2)
    half = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4) / (trials + z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def across_seeds(values: Sequence[float], lowest: float = -math.inf, highest: float = math.inf) -> Estimate:
    """The mean with Student's t interval, cut to what the figure can be."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None)
    from scipy.stats import t  # slow to import, and only studies need it

    half = float(t.ppf(0.975, len(values) - 1)) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(mean, max(lowest, mean - half), min(highest, mean + half))
