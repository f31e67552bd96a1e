"""A scan as a few weighted sums over its rays, which noise, rounding and lost rays barely move.

A far payload covers a ray or two and a near one hides among teammates, and a small network is slow to work either out
from the ranges. What tells the two apart is width: no teammate holds a straight chord longer than its own diameter.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.sensors.lidar import HIT_CLASSES
from envsim.world import ray_directions
from ippo.models.bodies import located

import os
V = os.environ.get("V", "").split(",")
CHORD_ANGLES = (5, 10, 20, 40, 65)  # degrees to either side of a ray
STRAIGHT = 0.012 if 's12' in V else 0.02  # m by which a surface may stand off its chord
LONGEST_CHORD = 0.25  # m
NEAR = 0.08  # m at which closeness has halved
HARMONICS = 3
DEPTH = 0.08  # m from a typical payload's surface to its middle


class Chords(NamedTuple):
    """Sums over each ray's chords, in that ray's frame."""

    weight: Tensor
    midpoint: Vec
    normal: Vec


def summary(ranges: Tensor, classes: Tensor | None, limit: float, teammate: float, axis: Vec, goal: Vec | None) -> Tensor:
    count = ranges.shape[-1]
    rays, hit = ray_directions(count, ranges.device), torch.where(ranges < limit, 1.0, 0.0)
    before = ranges.roll(1, -1)
    wide = (ranges * (2 * math.pi / count) > 0.75 * teammate) & ((ranges - before).abs() < 0.03 + 0.12 * ranges) & (before < limit)
    arc = ranges * hit
    rows = []
    step = 2 * math.pi / count
    def F(c): return torch.where(c, 1.0, 0.0)
    def like(k):
        x = ranges.roll(k, -1)
        return F(((ranges - x).abs() < 0.03 + 0.15 * abs(k) * ranges) & (x < limit))
    def span(k): return like(k) * like(-k) * F(ranges * (2 * k * step) > teammate * 1.1)
    def soft(k, t):
        b, a = ranges.roll(k, -1), ranges.roll(-k, -1)
        return F((a < limit) & (b < limit)) / (1 + ((2 * math.cos(k * step) * a * b / (a + b + 1e-6) - ranges) / t).square())
    weights = [arc, (arc + 0.05) * hit * (like(1) * F(ranges * step > teammate) + span(1) + like(1) * like(-1) * (span(2) + span(4)))]
    if "soft" in V: weights += [(arc + 0.05) * hit * soft(1, 0.02) * soft(3, 0.02)]
    weights += [hit / (1 + (ranges / 0.08).square())]
    for weight in weights:
        rows += _centre(weight.sum(-1), (rays * (weight * ranges)).sum(-1), axis, goal)
    for tol in (STRAIGHT, 0.003) if "tight" in V else () if "noch" in V else (STRAIGHT,):
        chords = _chords(ranges, limit, teammate, tol)
        total = chords.weight.sum(-1)
        rows += _centre(total, chords.midpoint.rotate(rays).sum(-1), axis, goal)
        rows += (chords.normal.rotate(rays).sum(-1) * (1 / (total + 1e-6))).inverse_rotate(axis)
    for closeness in hit / (1 + (ranges / NEAR).square()), hit * like(1) * like(-1) / (1 + (ranges / 0.25).square()):
      harmonic, turn = rays, axis
      for _ in range(HARMONICS):
        rows += (harmonic.materialise() * closeness).sum(-1).inverse_rotate(turn) * (6 / count)
        harmonic, turn = harmonic.rotate(rays), turn.rotate(axis).materialise()
    return torch.stack(rows).movedim(0, -1)


def _chords(ranges: Tensor, limit: float, teammate: float, tol) -> Chords:
    count, zero = ranges.shape[-1], torch.zeros_like(ranges)
    sums, is_straight = Chords(zero, Vec(zero, zero), Vec(zero, zero)), ranges < limit
    for offset in sorted({max(1, round(angle / 360 * count)) for angle in CHORD_ANGLES}):
        cos, sin = math.cos(2 * math.pi * offset / count), math.sin(2 * math.pi * offset / count)
        right, left = ranges.roll(offset, -1), ranges.roll(-offset, -1)
        chord = Vec((left - right) * cos, (left + right) * sin)
        length = chord.length() + 1e-6
        bulge = ranges * chord.y - right * left * (2 * cos * sin)  # times the length
        is_straight = is_straight & (bulge.abs() < tol * length) & (right < limit) & (left < limit) & (length < LONGEST_CHORD)
        weight = torch.where(is_straight, (length - (1.1 if tol > .01 else .3) * teammate).relu() * 6, 0.0)
        midpoint = Vec((left + right) * (cos / 2), (left - right) * (sin / 2))
        sums = Chords(sums.weight + weight, sums.midpoint + midpoint * weight, sums.normal + chord.left() * (weight / length))
    return sums


def _centre(total: Tensor, moment: Vec, axis: Vec, goal: Vec | None) -> list[Tensor]:
    centre = (moment * (1 / (total + 1e-6))).inverse_rotate(axis)
    place, bearing = located(centre)
    rows = [*bearing, *place, (0.3 * total).tanh()]
    if goal is not None and "nog" not in V:
        direction = centre * (1 / (centre.length() + 0.005))
        course = located(goal - centre - direction * DEPTH)[1]
        rows += [*direction, course.x, 2 * course.y]
    return rows
