"""A scan as a few weighted sums over its rays."""

import math
import os

import torch
from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.world import ray_directions
from ippo.models.bodies import located

V = os.environ.get("V", "")
DEPTH = 0.08


def summary(
    ranges: Tensor, classes: Tensor | None, limit: float, teammate: float, axis: Vec, goal: Vec | None
) -> Tensor:
    count = ranges.shape[-1]
    step, rays = 2 * math.pi / count, ray_directions(count, ranges.device)
    arc = torch.where(ranges < limit, ranges, 0.0)

    def beside(k):
        return ranges.roll(k, -1), ranges.roll(-k, -1)

    b, a = beside(1)
    wide = torch.where(((ranges - b).abs() < 0.03 + 0.12 * ranges) & (ranges > 0.3) & (b < limit), arc, 0.0)

    def straight(k):
        b, a = beside(k)
        chord = 2 * math.cos(k * step) * a * b / (a + b + 1e-6)
        return (
            ((chord - ranges).abs() < 0.025)
            & (a < limit)
            & (b < limit)
            & (ranges * (2 * k * step) > teammate * 1.1)
            & ((a - b).abs() < ranges * (4 * k * step))
        )

    s1, s2, s4, s8 = straight(1), straight(2), straight(4), straight(9)
    flat = torch.where(
        torch.where(ranges > 0.3, s1, torch.where(ranges > 0.15, s2 & (s1 | True), torch.where(ranges > 0.07, s4, s8))),
        1.0,
        0.0,
    ) * (ranges < limit)
    near = 1 / (1 + (ranges / 0.08).square()) * (ranges < limit)
    out = []
    for weight in [arc, wide, (arc + 0.2) * flat, near]:
        total = weight.sum(-1)
        centre = ((rays * (weight * ranges)).sum(-1) * (1 / (total + 1e-6))).inverse_rotate(axis)
        place, bearing = located(centre)
        out += [*bearing, *place, (0.3 * total).tanh()]
        if goal is not None:
            direction = centre * (1 / (centre.length() + 0.005))
            course = located(goal - centre - direction * DEPTH)[1]
            out += [*direction, course.x, 2 * course.y]
    if "h" in V:
        harmonic, turn = rays, axis
        for m in range(3):
            out += (harmonic * near).sum(-1).inverse_rotate(turn) * (8 / count)
            harmonic, turn = harmonic.rotate(rays), turn.rotate(axis)
    return torch.stack(out, -1)
