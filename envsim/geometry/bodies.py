"""Shapes at their poses in the world."""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.geometry.boxes import Boxes
from envsim.geometry.polygons import Polygons
from envsim.geometry.rays import RayBounds
from envsim.geometry.vec import Vec


def per_part[Rows: (Tensor, Vec)](rows: Rows) -> Rows:
    """[..., envs] as [..., 1, 1, envs], to meet the answers of `Bodies`."""
    return rows[..., None, None, :]


def gaps_between_discs(centre: Vec, radius: Tensor) -> Tensor:
    """[discs, discs, envs] from [discs, envs]. A disc's gap to itself is infinite."""
    itself = torch.eye(len(radius), dtype=torch.bool, device=radius.device)[..., None]
    return torch.where(itself, torch.inf, (centre[:, None] - centre).length() - radius[:, None] - radius)


class Bodies(NamedTuple):
    """Each body is a union of convex parts. Points [..., envs] give answers [..., parts, bodies, envs]."""

    shape: Boxes | Polygons  # in each body's own frame
    position: Vec  # [bodies, envs]
    axis: Vec  # [bodies, envs]: the body's x axis

    def nearest(self, point: Vec) -> tuple[Tensor, Vec]:
        """From each part: the gap, which is negative inside, and the unit vector of the way out."""
        gap, normal = self.shape.nearest(self._to_own_frame(point))
        return gap, normal.rotate(self.axis)

    def ray_bounds(self, origin: Vec) -> RayBounds:
        gradients, inside = self.shape.ray_bounds(self._to_own_frame(origin).materialise())
        return RayBounds([gradient.rotate(self.axis) for gradient in gradients], inside)

    def listed_parts(self) -> list[tuple[list[list[float]], float]]:
        """Each convex part in the first env: its corners, and a radius that is 0 unless it is a disc about those."""
        polygons = self.corners().stack(-1)[..., 0, :].flatten(1, 2).transpose(0, 1).tolist()
        return list(zip(polygons, self.shape.radius[..., 0].flatten().tolist(), strict=True))

    def corners(self) -> Vec:
        """[corners, parts, bodies, envs]. Those of a disc lie at its centre."""
        return self.position + self.shape.corners().rotate(self.axis)

    def disc_centres(self) -> Vec:
        """[parts, bodies, envs], of the parts that have a radius."""
        return self.position + self.shape.centre.rotate(self.axis)

    def bounds(self) -> tuple[Vec, Vec]:
        """The lower left and upper right corners, [bodies, envs], of the box around each body."""
        corners, radius = self.corners(), self.shape.radius
        low = Vec(*((axis - radius).amin((0, 1)) for axis in corners))
        return low, Vec(*((axis + radius).amax((0, 1)) for axis in corners))

    def _to_own_frame(self, point: Vec) -> Vec:
        return (per_part(point) - self.position).inverse_rotate(self.axis)
