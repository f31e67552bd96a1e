"""A task's payload shapes, stored once for all envs. Each env holds only an index and a size."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.boxes import Boxes, is_boxes
from envsim.geometry.outlines import Outline
from envsim.geometry.polygons import Polygons
from envsim.geometry.vec import Vec


class Radii(NamedTuple):
    """Distances from the centroid, [payloads, envs] in m."""

    gyration: Tensor  # the root mean square, over the area
    mean: Tensor  # the lever arm of floor friction
    bounding: Tensor  # of the farthest corner


class Footprint(NamedTuple):
    """The patches that floor friction acts on, [patches, payloads, envs], of a payload of size 1."""

    centre: Vec
    share: Tensor  # of the area
    blur: Tensor  # see `outlines._patches`


class ShapeLibrary(NamedTuple):
    """Of size 1, with the shapes along the last axis."""

    parts: Tensor  # Boxes.table where that will do, or else Polygons.table
    radii: Tensor  # [3, shapes]
    patches: Tensor  # [4, patches, shapes]

    @staticmethod
    def of(outlines: Sequence[Outline], device: torch.device) -> ShapeLibrary:
        parts = (Boxes if all(map(is_boxes, outlines)) else Polygons).table(outlines)
        radii = torch.tensor([[each.gyration, each.mean_radius, each.bounding_radius] for each in outlines]).T
        patches = torch.tensor([outline.patches for outline in outlines]).permute(2, 1, 0)
        return ShapeLibrary(*(table.to(device, torch.float32).contiguous() for table in (parts, radii, patches)))

    def shape_of(self, index: Tensor, size: Tensor) -> Boxes | Polygons:
        return (Boxes if self.parts.dim() == 3 else Polygons).from_table(_look_up(self.parts, index), size)

    def radii_of(self, index: Tensor, size: Tensor) -> Radii:
        return Radii(*(_look_up(self.radii, index) * size).unbind())

    def footprint_of(self, index: Tensor) -> Footprint:
        x, y, share, blur = _look_up(self.patches, index).unbind()
        return Footprint(Vec(x, y), share, blur)


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    """[..., payloads, envs]. A lone shape is left to broadcasting, so that it stays in registers."""
    return table[..., None] if table.shape[-1] == 1 else materialise(table[..., index.long()])
