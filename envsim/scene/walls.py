"""A map as the tensors that the step and the policies read."""

import functools
import math

import numpy as np
import torch
from scipy import ndimage

from envsim.geometry.floor_plan import FloorPlan, Walls
from envsim.maps.grid import Grid
from envsim.maps.rectangles import free_rectangles


@functools.lru_cache(2)
def plan_of(grid: Grid, device: torch.device) -> FloorPlan:
    return FloorPlan.from_tensors(*(torch.from_numpy(array).to(device) for array in grid.as_floor_plan()))


@functools.lru_cache(2)
def walls_of(grid: Grid, lidar_range: float, device: torch.device) -> Walls:
    is_free = np.pad(~grid.solid, 1)
    is_corner = grid.solid & (is_free[:-2, 1:-1] | is_free[2:, 1:-1]) & (is_free[1:-1, :-2] | is_free[1:-1, 2:])
    is_corner[0, 0] = True  # a bare room has no other
    corners = ndimage.distance_transform_edt(~is_corner, return_distances=False, return_indices=True).reshape(2, -1)
    rectangles, nearest = (torch.from_numpy(table).to(device) for table in (free_rectangles(grid.solid), corners))
    most_cells = min(math.ceil(math.sqrt(2) * (lidar_range / grid.cell + 3)), sum(grid.solid.shape))
    return Walls(plan_of(grid, device), rectangles, nearest, torch.tensor(most_cells, device="cpu"))
