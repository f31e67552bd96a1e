"""Summaries of a lidar scan that keep every ray: its closeness, by kind of surface, and where each kind is centred."""

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.vec import Vec
from envsim.sensors.lidar import HIT_CLASSES
from envsim.world import ray_directions
from ippo.models import segments, surfaces
from ippo.models.bodies import located

NEAR = 0.3  # m: the distance over which closeness falls to 1/e
FLAT = 2.0  # 1/m: a surface that curves less than this is a face, not a teammate
DEPTH = 0.12  # m from a typical payload's surface to its middle
TOUCHING = 0.35  # m within which a face can hide all that lies behind it, as a wall does
WIDEST_FACE = 0.9  # m, of a payload


def flatness_summary(ranges: Tensor, limit: float) -> Tensor:
    """Each ray's closeness, negative unless it hits a flat face. Then the centres of all hits, wide ones and faces."""
    before, after = surfaces.either_side(ranges)
    wide = (before < limit) & ((ranges - before).abs() < 0.02 + 0.15 * ranges)
    flat = (
        surfaces.bend_of(before, ranges, after).abs() < FLAT * surfaces.angle_between_rays(ranges) ** 2
    ) & surfaces.all_hit(before, ranges, after, limit)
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
    if classes is None:
        ranges = surfaces.bridged(ranges, limit)
    arc, near, far = torch.where(ranges < limit, ranges, 0.0), (ranges / -0.15).exp(), (ranges / -0.8).exp()
    if classes is None:
        smooth, wide = surfaces.smooth_and_wide(ranges, limit)
        channels = [near, smooth * (0.3 + near), torch.where(ranges < limit, far * (wide + 0.3), 0.0)]
        weights = [arc, arc * arc * wide, near * near, (arc + 0.2) * smooth, near * (2 * smooth - 1).relu()]
    else:
        payload, agent, obstacle = (
            (classes == HIT_CLASSES.index(kind)).float() for kind in ("payload", "agent", "obstacle")
        )
        channels = [payload * (near + far / 2), agent * (near + far / 4), obstacle * (near + far)]
        weights = [(arc + 0.2) * payload, near * payload, arc * agent, far * far * obstacle]
    return torch.cat([*channels, torch.stack(_centres(ranges, weights, goal), -1)], -1)


def segmented_summary(ranges: Tensor, limit: float, goal: Vec | None = None) -> Tensor:
    """Like `detailed_summary` without classes, for a scan that may hold walls, and teammates of any size.

    No fixed width tells a teammate from a payload, so each body is weighed against the widest in view.
    """
    ranges = materialise(surfaces.bridged(ranges, limit))
    smoothed, is_hit = surfaces.smoothed(ranges), ranges < limit
    inside = materialise((is_hit & segments.is_inside_hull(smoothed, limit)).float())
    first, last = segments.ends_of(smoothed, segments.joins_next(smoothed, inside, limit))
    width = materialise((last - first).length() + ranges * surfaces.angle_between_rays(ranges))
    # A pusher between two teammates cannot see past its payload, so a short face nearby may be no wall.
    body = materialise(torch.where(is_hit & (ranges < TOUCHING) & (width < WIDEST_FACE), 1.0, inside))

    smooth = surfaces.smooth_and_wide(ranges, limit)[0]
    flat, rounded = (2 * smooth - 1).relu(), (smooth == 0.5).float()
    arc, near, far = ranges + 0.05, (ranges / -0.15).exp(), (ranges / -0.8).exp()
    widest, widest_inside = (materialise(_against_largest(width * kind)) for kind in (body, inside))
    straight = surfaces.straightness(smoothed) * body
    channels = [near, body * smooth * (0.3 + near), body * far * (0.3 + widest)]
    weights = [
        arc * inside,
        arc * widest * widest * 4,
        (arc + 0.15) * flat * body,
        arc * straight * widest * 4,
        arc * _against_largest(rounded * body * surfaces.radius_of_curvature(ranges)).square() * 4,
        near * near,
        near * flat,
        far * (is_hit.float() - inside) / 4,
    ]
    chosen = arc * widest_inside * widest_inside
    sizes = [3 * _mean(width, weight) for weight in (weights[1], chosen, far * inside * (1 - widest))]
    middle = _described(_mean_point((first + last) * 0.5, chosen), 4 * chosen.sum(-1), goal, depth=0.05)
    return torch.cat([*channels, torch.stack([*_centres(ranges, weights, goal), *middle, *sizes], -1)], -1)


def _against_largest(sizes: Tensor) -> Tensor:
    """1 for the largest of a scan, and quickly less for smaller ones."""
    return (sizes / (sizes.amax(-1, keepdim=True) + 1e-3)) ** 3


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum(-1) / (weight.sum(-1) + 1e-6)


def _mean_point(points: Vec, weight: Tensor) -> Vec:
    return Vec(_mean(points.x, weight), _mean(points.y, weight))


def _centres(ranges: Tensor, weights: list[Tensor], goal: Vec | None = None) -> list[Tensor]:
    """For each way to weigh the hits: the bearing and the place of their centre, and how much weight there is."""
    rays, centres = ray_directions(ranges.shape[-1], ranges.device), []
    for weight in weights:
        total = weight.sum(-1)
        centres += _described((rays * (weight * ranges)).sum(-1) * (1 / (total + 1e-6)), total, goal)
    return centres


def _described(centre: Vec, total: Tensor, goal: Vec | None, depth: float = DEPTH) -> list[Tensor]:
    place, bearing = located(centre)
    rows = [bearing.x, bearing.y, place.x, place.y, (0.3 * total).tanh()]
    if goal is not None:  # a body's middle lies somewhat behind its surface
        direction = centre * (1 / (centre.length() + 0.005))
        course = located(goal - centre - direction * depth)[1]
        rows += [direction.x, direction.y, course.x, 2 * course.y]
    return rows
