"""Routes as chains of straight legs. A place on one is given by its arc length from the start."""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.vec import Vec


class Polyline(NamedTuple):
    """Each field is [legs, ...]. Legs of no length do no harm."""

    start: Vec
    direction: Vec
    length: Tensor
    arc: Tensor  # at the leg's start

    @staticmethod
    def through(points: Vec) -> Polyline:
        legs = points[1:] - points[:-1]
        length = materialise(legs.length())
        return Polyline(points[:-1], legs.unit().materialise(), length, materialise(length.cumsum(0) - length))

    @property
    def total(self) -> Tensor:
        return self.arc[-1] + self.length[-1]

    def at(self, arc: Tensor) -> Vec:
        """Before the start and after the end, that point."""
        along = self.length - (self.length - (arc - self.arc).relu()).relu()
        return (self.start[0] + (self.direction * along).sum(0)).materialise()

    def project(self, point: Vec) -> tuple[Tensor, Tensor]:
        """The arc length of the nearest place, and the distance to it."""
        offset = point - self.start
        along = self.length - (self.length - offset.dot(self.direction).relu()).relu()
        distance = materialise((offset - self.direction * along).length())
        least = distance.amin(0)
        return torch.where(distance <= least, self.arc + along, 0.0).amax(0), least

    def way_to_end(self, point: Vec) -> Tensor:
        """From a point beside it, as if that sideways distance were made up on the way."""
        arc, distance = self.project(point)
        return Vec(self.total - arc, distance).length()
