"""Plane vectors as two separate tensors, so that compiled loops run along the batch and never along x, y."""

import torch
from torch import Tensor

from envsim.compile.hints import stored


class Vec:
    __slots__ = ("x", "y")

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.x, self.y = x, y

    @staticmethod
    def at_angle(angle: Tensor) -> "Vec":
        return Vec(angle.cos(), angle.sin())

    @staticmethod
    def where(condition: Tensor, a: "Vec", b: "Vec") -> "Vec":
        return Vec(torch.where(condition, a.x, b.x), torch.where(condition, a.y, b.y))

    def __add__(self, other: "Vec") -> "Vec":
        return Vec(self.x + other.x, self.y + other.y)

    def __sub__(self, other: "Vec") -> "Vec":
        return Vec(self.x - other.x, self.y - other.y)

    def __neg__(self) -> "Vec":
        return Vec(-self.x, -self.y)

    def __mul__(self, factor: Tensor | float) -> "Vec":
        return Vec(self.x * factor, self.y * factor)

    def __getitem__(self, index: object) -> "Vec":
        return Vec(self.x[index], self.y[index])  # type: ignore[index]

    def dot(self, other: "Vec") -> Tensor:
        return self.x * other.x + self.y * other.y

    def cross(self, other: "Vec") -> Tensor:
        return self.x * other.y - self.y * other.x

    def length(self) -> Tensor:
        return self.dot(self).sqrt()

    def unit(self) -> "Vec":
        """Zero stays zero."""
        return self * (self.dot(self) + 1e-20).rsqrt()

    def angle(self) -> Tensor:
        return torch.atan2(self.y, self.x)

    def left(self) -> "Vec":
        """A quarter turn anticlockwise."""
        return Vec(-self.y, self.x)

    def turned(self, by: "Vec") -> "Vec":
        """From the frame whose x axis is the unit vector `by`, to the world."""
        return Vec(by.x * self.x - by.y * self.y, by.y * self.x + by.x * self.y)

    def seen_from(self, axis: "Vec") -> "Vec":
        """The reverse of `turned`."""
        return Vec(axis.dot(self), axis.cross(self))

    def sum(self, dim: int | tuple[int, ...]) -> "Vec":
        return Vec(self.x.sum(dim), self.y.sum(dim))

    def stored(self) -> "Vec":
        return Vec(stored(self.x), stored(self.y))

    def stack(self, dim: int = 0) -> Tensor:
        return torch.stack([self.x, self.y], dim)
