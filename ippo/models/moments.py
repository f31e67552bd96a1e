"""A scan as a few weighted sums over its rays, for a lidar that need not be perfect.

A far payload covers a ray or two and a near one hides among teammates, and a small network is slow to work either out
from the ranges. So each sum locates one kind of evidence for it. Most allow for centimetres of noise. Straight chords
do not, but where there are any they are the surest sign, and training on lidars of all kinds weighs the two.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.vec import Vec
from envsim.sensors.lidar import HIT_CLASSES
from envsim.world import ray_directions
from ippo.models.bodies import located

CHORD_ANGLES = (5, 10, 20, 40, 65)  # degrees to either side of a ray
STRAIGHT = 0.001  # m by which a face may stand off its chord. With more, a touching teammate passes for one
ROUGHLY_STRAIGHT = 0.012  # m
SHORTEST_CHORD, LONGEST_CHORD = 0.02, 0.25  # m
NEAR, NEARBY = 0.08, 0.25  # m at which a hit's weight has halved
HARMONICS = 3
DEPTH = 0.08  # m from a typical payload's surface to its middle


class Chords(NamedTuple):
    """Weighted sums over each ray's straight chords, in that ray's frame."""

    weight: Tensor
    midpoint: Vec
    normal: Vec


class Scan:
    """Rays come first, [rays, ...], so that every operation runs along the batch. Methods give a weight per ray."""

    def __init__(self, ranges: Tensor, limit: float) -> None:
        """`ranges` are [..., rays], and `limit` is what a miss reads."""
        self.limit, self._count = limit, ranges.shape[-1]
        self._chord_offsets = sorted({max(1, round(math.radians(angle) / self.ray_angle)) for angle in CHORD_ANGLES})
        self._margin, ranges = min(max(4, *self._chord_offsets), self._count), ranges.movedim(-1, 0)
        self._wrapped = materialise(torch.cat([ranges[-self._margin :], ranges, ranges[: self._margin]]))
        self.ranges = self.beside(0)
        self.hits = _flag(self.ranges < limit)

    def beside(self, offset: int) -> Tensor:
        """The ranges of the rays this many clockwise."""
        return self._wrapped[self._margin - offset : self._margin - offset + self._count]

    @property
    def ray_angle(self) -> float:
        return 2 * math.pi / self._count

    def closeness(self, half_distance: float) -> Tensor:
        return self.hits / (1 + (self.ranges * (1 / half_distance)).square())

    def goes_on(self, offset: int) -> Tensor:
        """1 where the ray this many along hits at about the same range."""
        other = self.beside(offset)
        return _flag(((self.ranges - other).abs() < 0.03 + 0.15 * abs(offset) * self.ranges) & (other < self.limit))

    def wider_than(self, width: float) -> Tensor:
        """At how many scales the surface goes on for longer than this."""

        def spans(offset: int) -> Tensor:
            is_long = self.ranges > 1.1 * width / (2 * offset * self.ray_angle)
            return torch.where(is_long, self.goes_on(offset) * self.goes_on(-offset), 0.0)

        far_pair = torch.where(self.ranges > width / self.ray_angle, self.goes_on(1), 0.0)
        return self.hits * (far_pair + spans(1) + self.goes_on(1) * self.goes_on(-1) * (spans(2) + spans(4)))

    def flatness(self, offset: int) -> Tensor:
        """Near 1 where the hit lies about on the line through those `offset` rays to either side."""
        right, left = self.beside(offset), self.beside(-offset)
        allowed = (ROUGHLY_STRAIGHT * (left + right) + 1e-6).square()
        bulge = self.ranges * (left + right) - 2 * math.cos(offset * self.ray_angle) * left * right
        return torch.where((right < self.limit) & (left < self.limit), allowed / (allowed + bulge.square()), 0.0)

    def chords(self) -> Chords:
        """The longest count most, so on a face that the agent touches their midpoint is the face's own."""
        ranges, zero = self.ranges, torch.zeros_like(self.ranges)
        sums, is_straight = Chords(zero, Vec(zero, zero), Vec(zero, zero)), self.hits
        for offset in self._chord_offsets:
            cos, sin = math.cos(offset * self.ray_angle), math.sin(offset * self.ray_angle)
            right, left = self.beside(offset), self.beside(-offset)
            chord = Vec((left - right) * cos, (left + right) * sin)
            length = materialise(chord.length() + 1e-6)
            bulge = ranges * chord.y - right * left * (2 * cos * sin)  # times the length
            is_hit = (right < self.limit) & (left < self.limit)
            fits = is_hit & (bulge.abs() < STRAIGHT * length) & (length < LONGEST_CHORD)
            is_straight = materialise(torch.where(fits, is_straight, 0.0))
            weight = is_straight * 6 * (length - SHORTEST_CHORD).relu()
            midpoint = Vec((left + right) * (cos / 2), (left - right) * (sin / 2))
            normal = chord.left() * (weight / length)
            sums = Chords(sums.weight + weight, sums.midpoint + midpoint * weight, sums.normal + normal)
        return sums


def summary(scan: Scan, classes: Tensor | None, teammate_width: float, axis: Vec, goal: Vec | None) -> Tensor:
    """[..., size], in the frame of `axis`. `goal` is seen from the agent, in that frame. Ray classes add to it."""
    ranges, near = scan.ranges, materialise(scan.closeness(NEAR))
    rays = ray_directions(len(ranges), ranges.device)[(slice(None), *[None] * (ranges.dim() - 1))]
    outline = (ranges + 0.05) * scan.hits  # a hit stands for a length of outline in about this proportion
    flat = scan.flatness(1) * scan.flatness(3)
    weights = [ranges * scan.hits, outline * scan.wider_than(teammate_width), outline * flat, near]
    if classes is not None:
        payload, obstacle = (
            _flag(classes.movedim(-1, 0) == HIT_CLASSES.index(kind)) for kind in ("payload", "obstacle")
        )
        weights += [outline * payload, scan.closeness(NEARBY) * obstacle]
    weight, chords = torch.stack(weights), scan.chords()

    on_faces = materialise(chords.weight).sum(0, keepdim=True)
    middle, normal = (sums.materialise().rotate(rays).sum(0)[None] for sums in (chords.midpoint, chords.normal))
    moment = Vec(*map(torch.cat, zip((rays * (weight * ranges)).sum(1), middle, strict=True)))
    rows = _centres(torch.cat([weight.sum(1), on_faces]), moment, axis, goal)
    rows += (normal * (1 / (on_faces + 1e-6))).inverse_rotate(axis)
    rows += _harmonics(torch.stack([near, scan.closeness(NEARBY) * scan.goes_on(1) * scan.goes_on(-1)]), rays, axis)
    return torch.cat(rows).movedim(0, -1)


def _centres(total: Tensor, moment: Vec, axis: Vec, goal: Vec | None) -> list[Tensor]:
    """For each kind of hit, [kinds, ...]: where they are centred, their weight, and the way from there to the goal."""
    centre = (moment * (1 / (total + 1e-6))).inverse_rotate(axis).materialise()
    place, bearing = located(centre)
    rows = [*bearing, *place, (0.3 * total).tanh()]
    if goal is not None:
        direction = centre * (1 / (centre.length() + 0.005))
        course = located((goal - centre - direction * DEPTH).materialise())[1]
        rows += [*direction, course.x, 2 * course.y]
    return rows


def _harmonics(weight: Tensor, rays: Vec, axis: Vec) -> list[Tensor]:
    """The first Fourier coefficients of weights [kinds, rays, ...], which say on which sides they lie."""
    rows: list[Tensor] = []
    wave, phase = rays, axis
    for _ in range(HARMONICS):
        rows += (wave * weight).sum(1).inverse_rotate(phase) * (6 / weight.shape[1])
        wave, phase = wave.rotate(rays).materialise(), phase.rotate(axis).materialise()
    return rows


def _flag(condition: Tensor) -> Tensor:
    return torch.where(condition, 1.0, 0.0)
