"""Plane vectors as two separate tensors, so that compiled loops run along the batch and never along x, y."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.compile.torch_internals import register_pytree_node


class Vec:
    __slots__ = ("x", "y")

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.x, self.y = x, y

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.x, self.y))

    @staticmethod
    def at_angle(angle: Tensor) -> Vec:
        return Vec(angle.cos(), angle.sin())

    @staticmethod
    def where(condition: Tensor, a: Vec, b: Vec) -> Vec:
        return Vec(torch.where(condition, a.x, b.x), torch.where(condition, a.y, b.y))

    def __add__(self, other: Vec) -> Vec:
        return Vec(self.x + other.x, self.y + other.y)

    def __sub__(self, other: Vec) -> Vec:
        return Vec(self.x - other.x, self.y - other.y)

    def __neg__(self) -> Vec:
        return Vec(-self.x, -self.y)

    def __mul__(self, factor: Tensor | float) -> Vec:
        return Vec(self.x * factor, self.y * factor)

    def __getitem__(self, index: Any) -> Vec:
        """Indexes both components."""
        return Vec(self.x[index], self.y[index])

    def times(self, other: Vec) -> Vec:
        """Component by component."""
        return Vec(self.x * other.x, self.y * other.y)

    def abs(self) -> Vec:
        return Vec(self.x.abs(), self.y.abs())

    def dot(self, other: Vec) -> Tensor:
        return self.x * other.x + self.y * other.y

    def cross(self, other: Vec) -> Tensor:
        return self.x * other.y - self.y * other.x

    def length(self) -> Tensor:
        return self.dot(self).sqrt()

    def unit(self) -> Vec:
        """Zero stays zero."""
        return self * (self.dot(self) + 1e-20).rsqrt()

    def polar(self) -> tuple[Tensor, Vec]:
        """The length, which must not be 0, and the direction."""
        length = self.length()
        direction = self * (1 / length)
        if not length.requires_grad:
            return length, direction
        # Autograd's own gradient of the direction is the difference of two huge numbers where the length is tiny.
        direction = Vec(direction.x.detach(), direction.y.detach())
        turn = direction.cross(self - Vec(self.x.detach(), self.y.detach())) / length.detach()
        return length, direction + direction.left() * turn

    def angle(self) -> Tensor:
        return torch.atan2(self.y, self.x)

    def left(self) -> Vec:
        """A quarter turn anticlockwise."""
        return Vec(-self.y, self.x)

    def rotate(self, axis: Vec) -> Vec:
        """From the frame whose x axis is the unit vector `axis`, to the world."""
        return Vec(axis.x * self.x - axis.y * self.y, axis.y * self.x + axis.x * self.y)

    def inverse_rotate(self, axis: Vec) -> Vec:
        return Vec(axis.dot(self), axis.cross(self))

    def sum(self, dim: int | tuple[int, ...]) -> Vec:
        return Vec(self.x.sum(dim), self.y.sum(dim))

    def materialise(self) -> Vec:
        return Vec(materialise(self.x), materialise(self.y))

    def stack(self, dim: int = 0) -> Tensor:
        return torch.stack([self.x, self.y], dim)


register_pytree_node(Vec, lambda vec: ([*vec], None), lambda components, _: Vec(*components))
