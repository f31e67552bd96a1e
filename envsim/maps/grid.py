"""A floor plan as square cells, each solid or free."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

Points = NDArray[np.float64]  # [..., 2], in m in the map's frame


@dataclass(frozen=True, eq=False)
class Grid:
    solid: NDArray[np.bool_]  # [columns along x, rows along y]. The outermost cells are solid.
    cell: float  # side, in m
    corner: tuple[float, float]  # of the first cell, with the least x and y

    def __hash__(self) -> int:
        return hash((self.solid.shape, self.cell, self.corner))

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Grid) and (self.cell, self.corner) == (other.cell, other.corner)
        return is_alike and isinstance(other, Grid) and np.array_equal(self.solid, other.solid)

    @classmethod
    def around_free(cls, solid: NDArray[np.bool_], cell: float, corner: ArrayLike) -> "Grid":
        """Cut down to the free cells, in a solid frame: what lies off a map is unknown, and so solid too."""
        frame = 2
        columns, rows = np.flatnonzero(~solid.all(1)), np.flatnonzero(~solid.all(0))
        kept = solid[columns[0] : columns[-1] + 1, rows[0] : rows[-1] + 1]
        x, y = np.asarray(corner) + (np.array([columns[0], rows[0]]) - frame) * cell
        return cls(np.pad(kept, frame, constant_values=True), cell, (float(x), float(y)))

    @property
    def far_corner(self) -> tuple[float, float]:
        return self.corner[0] + self.solid.shape[0] * self.cell, self.corner[1] + self.solid.shape[1] * self.cell

    @functools.cached_property
    def clearance(self) -> NDArray[np.float32]:
        """The signed distance field: m from each cell's centre to the nearest wall, negative inside one."""
        outside, inside = ndimage.distance_transform_edt(~self.solid), ndimage.distance_transform_edt(self.solid)
        return (np.where(self.solid, 0.5 - inside, outside - 0.5) * self.cell).astype(np.float32)

    def as_floor_plan(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The two arrays of `geometry.floor_plan.FloorPlan`."""
        return self.clearance.ravel(), np.array([*self.corner, *self.solid.shape, self.cell, 1 / self.cell], np.float32)

    def centres(self, cells: ArrayLike) -> Points:
        """Of cells given as [..., (column, row)]."""
        return (np.asarray(cells) + 0.5) * self.cell + self.corner

    def clearance_at(self, points: ArrayLike) -> NDArray[np.float64]:
        cells = (np.asarray(points, float) - self.corner) / self.cell - 0.5
        found = ndimage.map_coordinates(self.clearance, cells.reshape(-1, 2).T, float, order=1, mode="nearest")
        return found.reshape(cells.shape[:-1])
