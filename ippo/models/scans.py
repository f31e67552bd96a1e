"""Summaries of a lidar scan that keep every ray: its closeness, by kind of surface, and where each kind is centred."""

import math

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.vec import Vec
from envsim.sensors.lidar import HIT_CLASSES
from envsim.world import ray_directions
from ippo.models.bodies import located

NEAR = 0.3  # m: the distance over which closeness falls to 1/e
FLAT = 2.0  # 1/m: a surface that curves less than this is a face, not a teammate
DEPTH = 0.12  # m from a typical payload's surface to its middle
ROUND = 12.0  # 1/m: the same for a disc


def flatness_summary(ranges: Tensor, limit: float) -> Tensor:
    """Each ray's closeness, negative unless it hits a flat face. Then the centres of all hits, wide ones and faces."""
    before, after = _beside(ranges)
    wide = (before < limit) & ((ranges - before).abs() < 0.02 + 0.15 * ranges)
    flat = (_bend(before, ranges, after).abs() < FLAT * _ray_angle(ranges) ** 2) & _all_hit(
        before, ranges, after, limit
    )
    arc = torch.where(ranges < limit, ranges, 0.0)  # a hit stands for a length of outline in this proportion
    closeness = (ranges / -NEAR).exp() * torch.where(flat, 1.0, -0.3)
    return torch.cat(
        [
            closeness,
            torch.stack(_centres(ranges, [arc, torch.where(wide, arc, 0.0), torch.where(flat, arc + 0.2, 0.0)]), -1),
        ],
        -1,
    )


def detailed_summary(ranges: Tensor, classes: Tensor | None, limit: float, goal: Vec | None = None) -> Tensor:
    """Three values per ray, then centres, with the way from each to `goal` if that is given, as seen from the agent.

    Ray classes, if there are any, replace the guesses from the shape.
    """
    before, after = _beside(ranges)
    if classes is None:
        is_lost = (ranges >= limit) & ((before - after).abs() < 0.05 + 0.2 * after)
        ranges = torch.where(is_lost, (before + after) / 2, ranges)
    arc, near, far = torch.where(ranges < limit, ranges, 0.0), (ranges / -0.15).exp(), (ranges / -0.8).exp()
    if classes is None:
        smooth, wide = _surfaces(ranges, limit)
        channels = [near, smooth * (0.3 + near), torch.where(ranges < limit, far * (wide + 0.3), 0.0)]
        weights = [arc, arc * arc * wide, near * near, (arc + 0.2) * smooth, near * (2 * smooth - 1).relu()]
    else:
        payload, agent, obstacle = (
            (classes == HIT_CLASSES.index(kind)).float() for kind in ("payload", "agent", "obstacle")
        )
        channels = [payload * (near + far / 2), agent * (near + far / 4), obstacle * (near + far)]
        weights = [(arc + 0.2) * payload, near * payload, arc * agent, far * far * obstacle]
    return torch.cat([*channels, torch.stack(_centres(ranges, weights, goal), -1)], -1)


def _surfaces(ranges: Tensor, limit: float) -> tuple[Tensor, Tensor]:
    """Per ray: 1 on a flat face and 1/2 on a gently round one; and 1 on anything wider than a ray, noise or not."""
    (before, after), ray_angle = _beside(ranges), _ray_angle(ranges)
    bend = _bend(before, ranges, after) / ray_angle**2
    slant = 1 + ((1 / (before + 1e-6) - 1 / (after + 1e-6)) * ranges / (2 * ray_angle)).square()
    steps = (ranges - before).abs(), (ranges - after).abs()
    is_round = (torch.maximum(*steps) < 0.3 * ranges) & (bend < 0) & (bend > -ROUND * slant * slant.sqrt())
    smooth = torch.where(bend.abs() < 0.4, 1.0, torch.where(is_round, 0.5, 0.0))
    smooth = torch.where(_all_hit(before, ranges, after, limit), smooth, 0.0)
    wide = (ranges < limit) & (ranges > 0.1) & (torch.minimum(*steps) < 0.03 + 0.12 * ranges)
    return materialise(smooth), materialise(wide.float())


def _ray_angle(ranges: Tensor) -> float:
    return 2 * math.pi / ranges.shape[-1]


def _beside(ranges: Tensor) -> tuple[Tensor, Tensor]:
    around = materialise(torch.cat([ranges[..., -1:], ranges, ranges[..., :1]], -1))
    return around[..., :-2], around[..., 2:]


def _all_hit(before: Tensor, ranges: Tensor, after: Tensor, limit: float) -> Tensor:
    return torch.maximum(torch.maximum(before, ranges), after) < limit


def _bend(before: Tensor, ranges: Tensor, after: Tensor) -> Tensor:
    """Along a straight line, 1 / range is a sinusoid of the angle, for which this difference vanishes."""
    return 1 / (before + 1e-6) + 1 / (after + 1e-6) - 2 * math.cos(_ray_angle(ranges)) / (ranges + 1e-6)


def _centres(ranges: Tensor, weights: list[Tensor], goal: Vec | None = None) -> list[Tensor]:
    """For each way to weigh the hits: the bearing and the place of their centre, and how much weight there is."""
    rays, centres = ray_directions(ranges.shape[-1], ranges.device), []
    for weight in weights:
        total = weight.sum(-1)
        centre = (rays * (weight * ranges)).sum(-1) * (1 / (total + 1e-6))
        place, bearing = located(centre)
        centres += [bearing.x, bearing.y, place.x, place.y, (0.3 * total).tanh()]
        if goal is not None:  # a body's middle lies somewhat behind its surface
            direction = centre * (1 / (centre.length() + 0.005))
            course = located(goal - centre - direction * DEPTH)[1]
            centres += [direction.x, direction.y, course.x, 2 * course.y]
    return centres
