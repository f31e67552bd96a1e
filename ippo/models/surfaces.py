"""The shape of the surface at each hit of a scan, from the rays beside it. Ranges are [..., rays], in m."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.vec import Vec

ROUND = 12.0  # 1/m: a surface that curves less than this is a disc, not a small teammate


def bridged(ranges: Tensor, limit: float) -> Tensor:
    """With a lost ray filled in, where its neighbours hit one surface."""
    before, after = either_side(ranges)
    is_lost = (ranges >= limit) & ((before - after).abs() < 0.05 + 0.2 * after)
    return torch.where(is_lost, (before + after) / 2, ranges)


def smoothed(ranges: Tensor) -> Tensor:
    """With less noise nearby, where hits lie closer together than a range's error."""
    before, after = either_side(ranges)
    is_dense = (ranges < 0.5) & (torch.maximum((ranges - before).abs(), (ranges - after).abs()) < 0.06)
    return materialise(torch.where(is_dense, (before + 2 * ranges + after) / 4, ranges))


def smooth_and_wide(ranges: Tensor, limit: float) -> tuple[Tensor, Tensor]:
    """Per ray: 1 on a flat face and 1/2 on a gently round one; and 1 on anything wider than a ray, noise or not."""
    (before, after), (bend, slant) = either_side(ranges), _bend_and_slant(ranges)
    steps = (ranges - before).abs(), (ranges - after).abs()
    is_round = (torch.maximum(*steps) < 0.3 * ranges) & (bend < 0) & (bend > -ROUND * slant * slant.sqrt())
    smooth = torch.where(bend.abs() < 0.4, 1.0, torch.where(is_round, 0.5, 0.0))
    smooth = torch.where(all_hit(before, ranges, after, limit), smooth, 0.0)
    wide = (ranges < limit) & (ranges > 0.1) & (torch.minimum(*steps) < 0.03 + 0.12 * ranges)
    return materialise(smooth), materialise(wide.float())


def straightness(ranges: Tensor) -> Tensor:
    """Near 1 on a face, even through noise: the hit lies on a chord that is longer than a teammate allows."""
    scores = []
    for angle in 5, 15, 35:
        offset = max(1, round(math.radians(angle) / angle_between_rays(ranges)))
        half_chord = ranges * math.tan(math.radians(angle))
        scores.append((half_chord / 0.08).clamp(max=1).square() / (1 + (hollow(ranges, offset) / 0.012).square()))
    return functools.reduce(torch.maximum, scores)


def radius_of_curvature(ranges: Tensor) -> Tensor:
    """In m, up to that of a large disc."""
    bend, slant = _bend_and_slant(ranges)
    return (slant * slant.sqrt() / (bend.abs() + 1e-6)).clamp(max=0.3)


def hollow(ranges: Tensor, offset: int) -> Tensor:
    """In m: how far a hit lies behind the chord between those this many rays to either side."""
    beside, angle = ring(ranges, offset), offset * angle_between_rays(ranges)
    before, after = beside(-offset), beside(offset)
    chord = Vec((after - before) * math.cos(angle), (after + before) * math.sin(angle))
    return (ranges * chord.y - before * after * math.sin(2 * angle)) / (chord.length() + 1e-6)


def bend_of(before: Tensor, ranges: Tensor, after: Tensor) -> Tensor:
    """Along a straight line, 1 / range is a sinusoid of the angle, for which this difference vanishes."""
    return 1 / (before + 1e-6) + 1 / (after + 1e-6) - 2 * math.cos(angle_between_rays(ranges)) / (ranges + 1e-6)


def _bend_and_slant(ranges: Tensor) -> tuple[Tensor, Tensor]:
    """A surface's curvature is bend / slant^1.5, and negative where it bulges towards the agent."""
    (before, after), ray_angle = either_side(ranges), angle_between_rays(ranges)
    slant = 1 + ((1 / (before + 1e-6) - 1 / (after + 1e-6)) * ranges / (2 * ray_angle)).square()
    return bend_of(before, ranges, after) / ray_angle**2, slant


def all_hit(before: Tensor, ranges: Tensor, after: Tensor, limit: float) -> Tensor:
    return torch.maximum(torch.maximum(before, ranges), after) < limit


def angle_between_rays(ranges: Tensor) -> float:
    return 2 * math.pi / ranges.shape[-1]


def either_side(ranges: Tensor) -> tuple[Tensor, Tensor]:
    beside = ring(ranges, 1)
    return beside(-1), beside(1)


def ring(values: Tensor, reach: int) -> Callable[[int], Tensor]:
    """A function from an offset, up to `reach` either way, to the values that many rays anticlockwise."""
    around = materialise(torch.cat([values[..., -reach:], values, values[..., :reach]], -1))
    return lambda offset: around[..., reach + offset : reach + offset + values.shape[-1]]
