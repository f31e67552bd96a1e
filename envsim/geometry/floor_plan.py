"""A map as tensors, stored once for all envs. Every query is a few look-ups, whatever the map's size."""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import Table, look_up, materialise
from envsim.geometry.vec import Vec

PLAN_AXES: tuple[dict[int, str], ...] = {0: "cells"}, {}
"""The axes of `FloorPlan.tensors` that a build leaves free, so that one serves every map."""
WALLS_AXES = *PLAN_AXES, {1: "cells"}, {1: "cells"}, {}


class FloorPlan(NamedTuple):
    """The signed distance field of `maps.grid.Grid`, which is all that a policy is given of a map."""

    clearances: Table  # [cells] in m, column by column
    frame: Tensor  # [6]: x and y of its corner in m, its columns and rows, a cell's side in m and the inverse of that

    @staticmethod
    def from_tensors(clearances: Tensor, frame: Tensor) -> FloorPlan:
        return FloorPlan(Table(clearances), frame)

    @property
    def tensors(self) -> tuple[Tensor, Tensor]:
        return self.clearances.entries, self.frame

    @property
    def size(self) -> Vec:
        """In cells."""
        return Vec(self.frame[2], self.frame[3])

    @property
    def cell(self) -> Tensor:
        return self.frame[4]

    @property
    def cells_per_metre(self) -> Tensor:
        return self.frame[5]

    def in_cells(self, point: Vec) -> Vec:
        """From the corner. A point that is off the map, or not finite, is taken to lie in the wall around it."""
        cells = (point - Vec(self.frame[0], self.frame[1])) * self.cells_per_metre
        x, y = (
            torch.where(axis > 1, torch.where(axis < size - 1, axis, (size - 1).relu()), 1.0)
            for axis, size in zip(cells, self.size, strict=True)
        )
        return Vec(x, y)

    def in_metres(self, cells: Vec) -> Vec:
        return cells * self.cell + Vec(self.frame[0], self.frame[1])

    def place(self, cells: Vec) -> Tensor:
        return materialise(cells.x.int() * self.size.y.int() + cells.y.int())

    def clearance(self, point: Vec) -> Tensor:
        """In m, to the nearest wall, of the cell that holds the point."""
        return look_up(self.clearances.entries, self.place(self.in_cells(point)))

    def nearest(self, point: Vec) -> tuple[Tensor, Vec]:
        """The gap to the nearest wall, which is negative inside, and the unit vector of the way out. Bilinear."""
        cells = Vec(*(axis - 0.5 for axis in self.in_cells(point))).materialise()
        first, rows = self.place(cells), self.size.y.int()
        lower_left, upper_left, lower_right, upper_right = (
            materialise(look_up(self.clearances.entries, first + offset)) for offset in (0, 1, rows, rows + 1)
        )
        along_x, along_y = cells.x - cells.x.floor(), cells.y - cells.y.floor()
        lower_slope, upper_slope = lower_right - lower_left, upper_right - upper_left
        lower, upper = lower_left + lower_slope * along_x, upper_left + upper_slope * along_x
        gradient = Vec(lower_slope + (upper_slope - lower_slope) * along_y, upper - lower)
        return materialise(lower + gradient.y * along_y), gradient.unit().materialise()


class Walls(NamedTuple):
    """What the simulator needs of a map."""

    plan: FloorPlan
    rectangles: Tensor  # [quadrants, cells]: see `maps.rectangles`
    corners: Tensor  # [2, cells]: the column and row of the nearest cell that is a wall's outer corner
    most_cells: Tensor  # that a ray of the lidar can cross; on the CPU

    @staticmethod
    def from_tensors(clearances: Tensor, frame: Tensor, *others: Tensor) -> Walls:
        return Walls(FloorPlan.from_tensors(clearances, frame), *others)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return *self.plan.tensors, self.rectangles, self.corners, self.most_cells

    def nearest_corner(self, point: Vec) -> Vec:
        """The centre of that cell."""
        index = self.plan.place(self.plan.in_cells(point))
        return self.plan.in_metres(Vec(*(look_up(axis, index) + 0.5 for axis in self.corners))).materialise()
