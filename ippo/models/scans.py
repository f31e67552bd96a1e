"""Summaries of a lidar scan that keep every ray: its closeness, by kind of surface, and where each kind is centred."""

import functools
import math
from collections.abc import Callable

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
HULL_ANGLES = (5, 10, 15, 25, 40, 60, 80, 100)  # degrees to either side at which to look past a hit
CREASE = 0.02  # m behind its neighbours' chord at which a hit lies where two bodies meet
TOUCHING = 0.35  # m within which a face can hide all that lies behind it, as a wall does
WIDEST_FACE = 0.9  # m, of a payload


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
    if classes is None:
        ranges = _bridged(ranges, limit)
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


def segmented_summary(ranges: Tensor, limit: float, goal: Vec | None = None) -> Tensor:
    """Like `detailed_summary` without classes, for a scan that may hold walls, and teammates of any size.

    No fixed width tells a teammate from a payload, so each body is weighed against the widest in view.
    """
    ranges = materialise(_bridged(ranges, limit))
    smoothed, is_hit = _smoothed(ranges), ranges < limit
    inside = materialise((is_hit & _is_inside_hull(smoothed, limit)).float())
    first, last = _segment_ends(smoothed, _joins_next(smoothed, inside, limit))
    width = materialise((last - first).length() + ranges * _ray_angle(ranges))
    # A pusher between two teammates cannot see past its payload, so a short face nearby may be no wall.
    body = materialise(torch.where(is_hit & (ranges < TOUCHING) & (width < WIDEST_FACE), 1.0, inside))

    smooth = _surfaces(ranges, limit)[0]
    flat, rounded = (2 * smooth - 1).relu(), (smooth == 0.5).float()
    arc, near, far = ranges + 0.05, (ranges / -0.15).exp(), (ranges / -0.8).exp()
    widest, widest_inside = (materialise(_against_largest(width * kind)) for kind in (body, inside))
    straight = _straightness(smoothed) * body
    channels = [near, body * smooth * (0.3 + near), body * far * (0.3 + widest)]
    weights = [
        arc * inside,
        arc * widest * widest * 4,
        (arc + 0.15) * flat * body,
        arc * straight * widest * 4,
        arc * _against_largest(rounded * body * _radius_of_curvature(ranges)).square() * 4,
        near * near,
        near * flat,
        far * (is_hit.float() - inside) / 4,
    ]
    chosen = arc * widest_inside * widest_inside
    sizes = [3 * _mean(width, weight) for weight in (weights[1], chosen, far * inside * (1 - widest))]
    middle = _described(_mean_point((first + last) * 0.5, chosen), 4 * chosen.sum(-1), goal, depth=0.05)
    return torch.cat([*channels, torch.stack([*_centres(ranges, weights, goal), *middle, *sizes], -1)], -1)


def _bridged(ranges: Tensor, limit: float) -> Tensor:
    """With a lost ray filled in, where its neighbours hit one surface."""
    before, after = _beside(ranges)
    is_lost = (ranges >= limit) & ((before - after).abs() < 0.05 + 0.2 * after)
    return torch.where(is_lost, (before + after) / 2, ranges)


def _smoothed(ranges: Tensor) -> Tensor:
    """With less noise nearby, where hits lie closer together than a range's error."""
    before, after = _beside(ranges)
    is_dense = (ranges < 0.5) & (torch.maximum((ranges - before).abs(), (ranges - after).abs()) < 0.06)
    return materialise(torch.where(is_dense, (before + 2 * ranges + after) / 4, ranges))


def _is_inside_hull(ranges: Tensor, limit: float) -> Tensor:
    """Whether a hit lies well inside the convex hull of all rays' ends. No wall of a convex room does."""
    before, after = _beside(ranges)
    ends = torch.where(ranges < limit, ranges, torch.minimum(before, after))  # a lost ray would pierce its wall
    ray_angle, behind = _ray_angle(ranges), 1.04 * ranges + 0.04
    offsets = sorted({max(1, round(math.radians(angle) / ray_angle)) for angle in HULL_ANGLES})
    inverse = _ring(1 / (ends + 1e-3), offsets[-1])

    def steepest(side: int) -> Tensor:
        """Of the slopes, away from the agent, from a point just behind the hit to the ends on one side."""
        slopes = [
            (math.cos(offset * ray_angle) - behind * inverse(side * offset)) * (1 / math.sin(offset * ray_angle))
            for offset in offsets
        ]
        return functools.reduce(torch.maximum, slopes)

    return steepest(1) + steepest(-1) > 0


def _joins_next(ranges: Tensor, kind: Tensor, limit: float) -> Tensor:
    """1 where the next ray hits the same body: one of the same `kind`, with no jump or crease in between."""
    (before, after), hollow = _beside(ranges), materialise(_hollow(ranges, 1))
    next_hollow, step = _beside(hollow)[1], (after - ranges).abs()
    goes_on = step < 0.05 + 0.25 * torch.minimum(ranges, after)
    grazes = (torch.minimum(hollow.abs(), next_hollow.abs()) < 0.002) & (step < 0.8 * torch.minimum(ranges, after))
    # A crease parts a hit from the neighbour that differs more.
    is_creased = (hollow > CREASE) & (step > (ranges - before).abs())
    is_creased |= (next_hollow > CREASE) & (step >= _beside(step)[1])
    is_alike = (kind == _beside(kind)[1]) & (torch.maximum(ranges, after) < limit)
    return ((goes_on | grazes) & ~is_creased & is_alike).float()


def _segment_ends(ranges: Tensor, joins_next: Tensor) -> tuple[Vec, Vec]:
    """For each ray, the first and the last hit on its body, by pointer jumping."""
    hits, ends = ray_directions(ranges.shape[-1], ranges.device) * ranges, []
    for side, goes_on in (-1, _beside(joins_next)[0]), (1, joins_next):
        end = hits
        for doubling in range(math.ceil(math.log2(ranges.shape[-1] / 3))):
            x, y, further = (_ring(rows, 2**doubling)(side * 2**doubling) for rows in (*end, goes_on))
            end, goes_on = Vec.where(goes_on > 0, Vec(x, y), end), goes_on * further
        ends.append(end.materialise())
    return ends[0], ends[1]


def _hollow(ranges: Tensor, offset: int) -> Tensor:
    """In m: how far a hit lies behind the chord between those this many rays to either side."""
    beside, angle = _ring(ranges, offset), offset * _ray_angle(ranges)
    before, after = beside(-offset), beside(offset)
    chord = Vec((after - before) * math.cos(angle), (after + before) * math.sin(angle))
    return (ranges * chord.y - before * after * math.sin(2 * angle)) / (chord.length() + 1e-6)


def _straightness(ranges: Tensor) -> Tensor:
    """Near 1 on a face, even through noise: the hit lies on a chord that is longer than a teammate allows."""
    scores = []
    for angle in 5, 15, 35:
        offset = max(1, round(math.radians(angle) / _ray_angle(ranges)))
        half_chord = ranges * math.tan(math.radians(angle))
        scores.append((half_chord / 0.08).clamp(max=1).square() / (1 + (_hollow(ranges, offset) / 0.012).square()))
    return functools.reduce(torch.maximum, scores)


def _radius_of_curvature(ranges: Tensor) -> Tensor:
    """In m, up to that of a large disc."""
    bend, slant = _bend_and_slant(ranges)
    return (slant * slant.sqrt() / (bend.abs() + 1e-6)).clamp(max=0.3)


def _against_largest(sizes: Tensor) -> Tensor:
    """1 for the largest of a scan, and quickly less for smaller ones."""
    return (sizes / (sizes.amax(-1, keepdim=True) + 1e-3)) ** 3


def _mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum(-1) / (weight.sum(-1) + 1e-6)


def _mean_point(points: Vec, weight: Tensor) -> Vec:
    return Vec(_mean(points.x, weight), _mean(points.y, weight))


def _surfaces(ranges: Tensor, limit: float) -> tuple[Tensor, Tensor]:
    """Per ray: 1 on a flat face and 1/2 on a gently round one; and 1 on anything wider than a ray, noise or not."""
    (before, after), (bend, slant) = _beside(ranges), _bend_and_slant(ranges)
    steps = (ranges - before).abs(), (ranges - after).abs()
    is_round = (torch.maximum(*steps) < 0.3 * ranges) & (bend < 0) & (bend > -ROUND * slant * slant.sqrt())
    smooth = torch.where(bend.abs() < 0.4, 1.0, torch.where(is_round, 0.5, 0.0))
    smooth = torch.where(_all_hit(before, ranges, after, limit), smooth, 0.0)
    wide = (ranges < limit) & (ranges > 0.1) & (torch.minimum(*steps) < 0.03 + 0.12 * ranges)
    return materialise(smooth), materialise(wide.float())


def _bend_and_slant(ranges: Tensor) -> tuple[Tensor, Tensor]:
    """A surface's curvature is bend / slant^1.5, and negative where it bulges towards the agent."""
    (before, after), ray_angle = _beside(ranges), _ray_angle(ranges)
    slant = 1 + ((1 / (before + 1e-6) - 1 / (after + 1e-6)) * ranges / (2 * ray_angle)).square()
    return _bend(before, ranges, after) / ray_angle**2, slant


def _ray_angle(ranges: Tensor) -> float:
    return 2 * math.pi / ranges.shape[-1]


def _beside(ranges: Tensor) -> tuple[Tensor, Tensor]:
    beside = _ring(ranges, 1)
    return beside(-1), beside(1)


def _ring(values: Tensor, reach: int) -> Callable[[int], Tensor]:
    """A function from an offset, up to `reach` either way, to the values that many rays anticlockwise."""
    around = materialise(torch.cat([values[..., -reach:], values, values[..., :reach]], -1))
    return lambda offset: around[..., reach + offset : reach + offset + values.shape[-1]]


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
