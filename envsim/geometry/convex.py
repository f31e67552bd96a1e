"""Batched convex shapes, and the distance from points to them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import stored
from envsim.geometry import outlines as shapes
from envsim.geometry.vec import Vec


class Convex(NamedTuple):
    """Convex polygons with rounded corners. A disc is a polygon of no size with a radius.

    Packed, they are one tensor [6, edges, parts, envs]. A short polygon repeats its last edge.
    """

    corner: Vec  # [edges, parts, envs], where each edge starts, anticlockwise
    normal: Vec  # [edges, parts, envs], outwards
    length: Tensor  # [edges, parts, envs]
    radius: Tensor  # [parts, envs]

    @staticmethod
    def unpack(packed: Tensor) -> "Convex":
        return Convex(Vec(packed[0], packed[1]), Vec(packed[2], packed[3]), packed[4], packed[5, 0])

    def pack(self) -> Tensor:
        rows = self.corner.x, self.corner.y, self.normal.x, self.normal.y, self.length, self.radius
        return torch.stack(torch.broadcast_tensors(*rows))

    def scaled(self, factor: Tensor) -> "Convex":
        return Convex(self.corner * factor, self.normal, self.length * factor, self.radius * factor)

    def turned(self, axis: Vec) -> "Convex":
        return Convex(self.corner.turned(axis), self.normal.turned(axis), self.length, self.radius)

    def moved(self, offset: Vec) -> "Convex":
        return Convex(self.corner + offset, self.normal, self.length, self.radius)

    def stored(self) -> "Convex":
        return Convex(self.corner.stored(), self.normal.stored(), self.length, self.radius)

    def bounds(self) -> tuple[Vec, Vec]:
        """The lower left and upper right corners, [envs], of the box around all parts."""
        low = Vec(*((axis - self.radius).amin((0, 1)) for axis in (self.corner.x, self.corner.y)))
        return low, Vec(*((axis + self.radius).amax((0, 1)) for axis in (self.corner.x, self.corner.y)))

    def nearest(self, point: Vec) -> tuple[Tensor, Vec]:
        """From each part to points [..., 1, envs]: the gap (negative inside) and the way out, [..., parts, envs]."""
        # The edge that the point is farthest in front of holds the nearest point. The loop unrolls.
        height, beyond, normal = self._seen_from_edge(0, point)
        for edge in range(1, self.length.shape[0]):
            other_height, other_beyond, other_normal = self._seen_from_edge(edge, point)
            farther = other_height > height
            height = torch.where(farther, other_height, height)
            beyond = torch.where(farther, other_beyond, beyond)
            normal = Vec.where(farther, other_normal, normal)
        height, beyond, normal = stored(height), stored(beyond), normal.stored()
        way_out = Vec(height.relu() + 1e-9, torch.where(height > 0, beyond, 0.0))
        distance = way_out.length()
        return distance - (-height).relu() - self.radius, (way_out * (1 / distance)).turned(normal)

    def _seen_from_edge(self, edge: int, point: Vec) -> tuple[Tensor, Tensor, Vec]:
        """How far the point is in front of the edge, and how far past its ends."""
        local = (point - self.corner[edge]).seen_from(self.normal[edge])
        return local.x, (local.y - self.length[edge]).relu() - (-local.y).relu(), self.normal[edge]


def edges_needed(outlines: Sequence[shapes.Outline]) -> int:
    return max([3, *(len(part) for outline in outlines for part in outline.parts)])


def parts_needed(outlines: Sequence[shapes.Outline]) -> int:
    return max([1, *(len(outline.parts) for outline in outlines)])


def convex_table(outlines: Sequence[shapes.Outline]) -> Tensor:
    """Outlines of size 1, padded to the same counts and packed: [6, edges, parts, outlines]."""
    num_edges, num_parts = edges_needed(outlines), parts_needed(outlines)

    def padded(items: list, count: int) -> list:
        return items + items[-1:] * (count - len(items))

    def edge_row(a: shapes.Point, b: shapes.Point) -> list[float]:
        length = math.dist(a, b)
        return [*a, (b[1] - a[1]) / length, (a[0] - b[0]) / length, length, 0]

    turns = [2 * math.pi * edge / num_edges for edge in range(num_edges)]
    disc = [[0, 0, math.cos(turn), math.sin(turn), 0, 0.5] for turn in turns]
    table = []
    for outline in outlines:
        parts = [padded([edge_row(a, b) for a, b in shapes.edges(part)], num_edges) for part in outline.parts]
        table.append(padded(parts or [disc], num_parts))
    return torch.tensor(table, dtype=torch.float32).permute(3, 2, 1, 0)
