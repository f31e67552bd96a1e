"""95% intervals, over the seeds of training and the layouts of evaluation."""

import math
import statistics
from typing import NamedTuple

import numpy as np

Z = statistics.NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    mean: float
    low: float | None  # None with a single sample
    high: float | None


def wilson_interval(successes: float, trials: int) -> tuple[float, float]:
    """Of a share. Unlike the normal approximation, it stays honest near 0 and 1."""
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    half = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4) / (trials + Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def mean_of(values: np.ndarray, is_share: bool = False, lowest: float = -math.inf) -> Estimate | None:
    """`values` are [seeds, layouts], with NaN for an episode that does not count.

    Student's t interval over the seeds and an interval over the layouts are added in quadrature. For a share the second
    is Wilson's, so seeds that all deliver everything still leave room for the layouts that were not drawn.
    """
    if not (parts := _parts(values)):
        return None
    by_seed, influence = parts
    mean, layouts = float(by_seed.mean()), values.shape[1]
    if is_share:
        low, high = wilson_interval(mean * layouts, layouts)
        below, above = (math.hypot(_half_width(by_seed), gap) for gap in (mean - low, high - mean))
        return Estimate(mean, max(0.0, mean - below), min(1.0, mean + above))
    if np.isfinite(values).sum() < 2:
        return Estimate(mean, None, None)
    half = math.hypot(_half_width(by_seed), _half_width(influence))
    return Estimate(mean, max(lowest, mean - half), mean + half)


def difference(values: np.ndarray, others: np.ndarray, same_seeds: bool, is_share: bool = False) -> Estimate | None:
    """Of two means as above, paired by layout and, with the `same_seeds`, by seed."""
    if not (own := _parts(values)) or not (theirs := _parts(others)):
        return None
    mean, by_layout = float(own[0].mean() - theirs[0].mean()), own[1] - theirs[1]
    if same_seeds and len(own[0]) == len(theirs[0]) == len(values):
        over_seeds = _half_width(own[0] - theirs[0])
    else:
        over_seeds = math.hypot(_half_width(own[0]), _half_width(theirs[0]))
    if is_share:  # Bonett and Price's adjustment: one more layout that each alone delivers
        by_layout = np.append(by_layout + mean, [-1, 1])
    elif len(by_layout) < 2:
        return Estimate(mean, None, None)
    half = math.hypot(over_seeds, _half_width(by_layout))
    return (
        Estimate(mean, max(-1.0, mean - half), min(1.0, mean + half))
        if is_share
        else Estimate(mean, mean - half, mean + half)
    )


def _parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each seed's mean, and how much each layout pulls on the mean of those. Seeds with no value are left out."""
    values = values[np.isfinite(values).any(1)]
    if not len(values):
        return None
    by_seed, counted = np.nanmean(values, 1), np.isfinite(values).mean(1, keepdims=True)
    return by_seed, np.nan_to_num((values - by_seed[:, None]) / counted).mean(0)


def _half_width(samples: np.ndarray) -> float:
    """Of Student's t interval of their mean. One sample shows no spread."""
    from scipy.stats import t  # slow to import, and only studies need it

    count = len(samples)
    return float(t.ppf(0.975, count - 1) * samples.std(ddof=1) / math.sqrt(count)) if count > 1 else 0.0
