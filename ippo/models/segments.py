"""Splits a scan without ray classes into walls and bodies. Ranges are [..., rays], in m, and a miss reads `limit`."""

import functools
import math

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.vec import Vec
from envsim.world import ray_directions
from ippo.models.surfaces import angle_between_rays, either_side, hollow, ring

HULL_ANGLES = (5, 10, 15, 25, 40, 60, 80, 100)  # degrees to either side at which to look past a hit
CREASE = 0.02  # m behind its neighbours' chord at which a hit lies where two bodies meet


def is_inside_hull(ranges: Tensor, limit: float) -> Tensor:
    """Whether a hit lies well inside the convex hull of all rays' ends. No wall of a convex room does."""
    before, after = either_side(ranges)
    ends = torch.where(ranges < limit, ranges, torch.minimum(before, after))  # a lost ray would pierce its wall
    ray_angle, behind = angle_between_rays(ranges), 1.04 * ranges + 0.04
    offsets = sorted({max(1, round(math.radians(angle) / ray_angle)) for angle in HULL_ANGLES})
    inverse = ring(1 / (ends + 1e-3), offsets[-1])

    def steepest(side: int) -> Tensor:
        """Of the slopes, away from the agent, from a point just behind the hit to the ends on one side."""
        slopes = [
            (math.cos(offset * ray_angle) - behind * inverse(side * offset)) * (1 / math.sin(offset * ray_angle))
            for offset in offsets
        ]
        return functools.reduce(torch.maximum, slopes)

    return steepest(1) + steepest(-1) > 0


def joins_next(ranges: Tensor, kind: Tensor, limit: float) -> Tensor:
    """1 where the next ray hits the same body: one of the same `kind`, with no jump or crease in between."""
    (before, after), depth = either_side(ranges), materialise(hollow(ranges, 1))
    next_depth, step = either_side(depth)[1], (after - ranges).abs()
    goes_on = step < 0.05 + 0.25 * torch.minimum(ranges, after)
    grazes = (torch.minimum(depth.abs(), next_depth.abs()) < 0.002) & (step < 0.8 * torch.minimum(ranges, after))
    # A crease parts a hit from the neighbour that differs more.
    is_creased = (depth > CREASE) & (step > (ranges - before).abs())
    is_creased |= (next_depth > CREASE) & (step >= either_side(step)[1])
    is_alike = (kind == either_side(kind)[1]) & (torch.maximum(ranges, after) < limit)
    return ((goes_on | grazes) & ~is_creased & is_alike).float()


def ends_of(ranges: Tensor, joins: Tensor) -> tuple[Vec, Vec]:
    """For each ray, the first and the last hit on its body, by pointer jumping."""
    hits, ends = ray_directions(ranges.shape[-1], ranges.device) * ranges, []
    for side, goes_on in (-1, either_side(joins)[0]), (1, joins):
        end = hits
        for doubling in range(math.ceil(math.log2(ranges.shape[-1] / 3))):
            x, y, further = (ring(rows, 2**doubling)(side * 2**doubling) for rows in (*end, goes_on))
            end, goes_on = Vec.where(goes_on > 0, Vec(x, y), end), goes_on * further
        ends.append(end.materialise())
    return ends[0], ends[1]
