"""Boxes that lie along their body's axes. They cost a third of what polygons do."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.geometry.outlines import Outline
from envsim.geometry.rays import TOUCH, RayBounds, silhouette
from envsim.geometry.vec import Vec


class Boxes(NamedTuple):
    """Each field is [parts, bodies, envs]. A disc is a box of no size with a radius."""

    centre: Vec
    half_size: Vec
    radius: Tensor

    @staticmethod
    def table(outlines: Sequence[Outline]) -> Tensor:
        """[5, parts, outlines], for outlines whose parts are all boxes. One with fewer parts repeats its last."""

        def rows(outline: Outline) -> list[list[float]]:
            spans = [[(min(axis), max(axis)) for axis in zip(*part, strict=True)] for part in outline.parts]
            boxes = [[(a + b) / 2, (c + d) / 2, (b - a) / 2, (d - c) / 2, 0] for (a, b), (c, d) in spans]
            return boxes or [[0, 0, 0, 0, 0.5]]

        parts = max(len(rows(outline)) for outline in outlines)
        padded = [(rows(outline) + rows(outline)[-1:] * parts)[:parts] for outline in outlines]
        return torch.tensor(padded, dtype=torch.float32).permute(2, 1, 0)

    @staticmethod
    def from_table(table: Tensor, size: Tensor) -> Boxes:
        x, y, half_width, half_height, radius = (table * size).unbind()
        return Boxes(Vec(x, y), Vec(half_width, half_height), radius)

    def corners(self) -> Vec:
        """[4, parts, bodies, envs], anticlockwise."""
        index = torch.arange(4, dtype=torch.float32, device=self.radius.device)[:, None, None, None]
        return self.centre + self.half_size.times(Vec(2 - 2 * (index - 1.5).abs(), (2 * index - 3).clamp(-1, 1)))

    def nearest(self, point: Vec) -> tuple[Tensor, Vec]:
        """From each part to a point: the gap, which is negative inside, and the unit vector of the way out."""
        offset = point - self.centre
        beyond = offset.abs() - self.half_size
        x_leads = beyond.x >= beyond.y
        # Inside, only the nudge is left, and it points to the nearer side.
        way_out = Vec(
            beyond.x.relu() + torch.where(x_leads, 1e-9, 0.0), beyond.y.relu() + torch.where(x_leads, 0.0, 1e-9)
        )
        distance, normal = way_out.polar()
        depth = (-torch.where(x_leads, beyond.x, beyond.y)).relu()
        return distance - depth - self.radius, Vec(normal.x.copysign(offset.x), normal.y.copysign(offset.y))

    def ray_bounds(self, origin: Vec) -> RayBounds:
        """Worked out with the origin mirrored into the first quadrant."""
        offset, half = origin - self.centre, self.half_size
        mirror, offset = Vec(*(torch.where(axis < 0, -1.0, 1.0) for axis in offset)), offset.abs()
        beyond = offset - half
        faces_x, faces_y, zero = beyond.x > TOUCH, beyond.y > TOUCH, torch.zeros_like(beyond.x)
        left, right = silhouette(
            Vec(-beyond.x, torch.where(faces_x, -half.y, half.y) - offset.y),
            Vec(torch.where(faces_y, -half.x, half.x) - offset.x, -beyond.y),
        )
        sides = Vec.where(faces_x, Vec(-1 / beyond.x, zero), left), Vec.where(faces_y, Vec(zero, -1 / beyond.y), left)
        return RayBounds([gradient.times(mirror) for gradient in (left, right, *sides)], ~(faces_x | faces_y))


def is_boxes(outline: Outline) -> bool:
    return all(
        len(part) == 4 and all(len(set(axis)) == 2 for axis in zip(*part, strict=True)) for part in outline.parts
    )
