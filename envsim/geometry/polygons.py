"""Convex polygons, for the shapes that are not made of boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.outlines import Outline, Point, edges
from envsim.geometry.rays import TOUCH, RayBounds, silhouette
from envsim.geometry.vec import Vec


class Polygons(NamedTuple):
    """Fields are [edges, parts, bodies, envs]. A disc is a polygon of no size with a radius."""

    corner: Vec  # where each edge starts, anticlockwise
    normal: Vec  # outwards
    length: Tensor
    radius: Tensor  # [parts, bodies, envs]

    @staticmethod
    def table(outlines: Sequence[Outline]) -> Tensor:
        """[6, edges, parts, outlines]. One with fewer edges or parts repeats its last."""
        num_edges = max([3, *(len(part) for outline in outlines for part in outline.parts)])
        num_parts = max([1, *(len(outline.parts) for outline in outlines)])

        def padded(items: list, count: int) -> list:
            return items + items[-1:] * (count - len(items))

        def edge_row(a: Point, b: Point) -> list[float]:
            length = math.dist(a, b)
            return [*a, (b[1] - a[1]) / length, (a[0] - b[0]) / length, length, 0]

        turns = [2 * math.pi * edge / num_edges for edge in range(num_edges)]
        disc = [[0, 0, math.cos(turn), math.sin(turn), 0, 0.5] for turn in turns]
        table = []
        for outline in outlines:
            parts = [padded([edge_row(a, b) for a, b in edges(part)], num_edges) for part in outline.parts]
            table.append(padded(parts or [disc], num_parts))
        return torch.tensor(table, dtype=torch.float32).permute(3, 2, 1, 0)

    @staticmethod
    def from_table(table: Tensor, size: Tensor) -> Polygons:
        x, y, normal_x, normal_y, length, radius = table.unbind()
        return Polygons(Vec(x, y) * size, Vec(normal_x, normal_y), length * size, radius[0] * size)

    @property
    def centre(self) -> Vec:
        """Of the parts that are discs."""
        return self.corner[0]

    def corners(self) -> Vec:
        return self.corner

    def nearest(self, point: Vec) -> tuple[Tensor, Vec]:
        """From each part to a point: the gap, which is negative inside, and the unit vector of the way out."""
        # The edge that the point is farthest in front of holds the nearest point. The loop unrolls.
        offset, normal = self._from_edge(0, point), self.normal[0]
        for edge in range(1, len(self.length)):
            other = self._from_edge(edge, point)
            farther = other.x > offset.x
            offset, normal = Vec.where(farther, other, offset), Vec.where(farther, self.normal[edge], normal)
            offset = Vec(materialise(offset.x), offset.y)
        height, beyond = offset.materialise()
        way_out = Vec(height.relu() + 1e-9, torch.where(height > 0, beyond, 0.0))
        distance, direction = way_out.polar()
        return distance - (-height).relu() - self.radius, direction.rotate(normal.materialise())

    def ray_bounds(self, origin: Vec) -> RayBounds:
        to_corner = self.corner - origin[..., None, :, :, :]  # [..., edges, parts, bodies, envs]
        height = -to_corner.dot(self.normal)
        facing = materialise((height > TOUCH).float())
        turn = facing - facing.roll(1, -4)
        left, right = silhouette((to_corner * turn.relu()).sum(-4), (to_corner * (-turn).relu()).sum(-4))
        sides = self.normal * (-1 / height)
        each = zip(facing.unbind(-4), sides.x.unbind(-4), sides.y.unbind(-4), strict=True)
        return RayBounds([left, right, *(Vec.where(f > 0, Vec(x, y), left) for f, x, y in each)], facing.amax(-4) == 0)

    def _from_edge(self, edge: int, point: Vec) -> Vec:
        """How far the point is in front of the edge, and how far past its ends."""
        local = (point - self.corner[edge]).inverse_rotate(self.normal[edge])
        return Vec(local.x, (local.y - self.length[edge]).relu() - (-local.y).relu())
