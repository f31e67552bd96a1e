"""The map that a task names. The last few are kept, since every env of a run asks for the same one."""

import functools
import os

import numpy as np

from envsim.config.task import GENERATED, Arena, Task
from envsim.errors import InputError
from envsim.maps.buildings import generate_map
from envsim.maps.grid import Grid
from envsim.maps.ros import read_map

FARTHEST = 2000  # m from the origin, where a float32 still holds an eighth of a millimetre
ARENA_CELL = 0.05  # m

_generated = functools.lru_cache(2)(generate_map)


def map_of(task: Task) -> Grid:
    assert task.map is not None
    if task.map == GENERATED:
        return _generated(task.map_seed)
    grid = _interned(read_map(task.map))  # the files are read again, since they may have been edited
    if (farthest := np.abs([grid.corner, grid.far_corner]).max()) > FARTHEST:
        raise InputError(
            f"{task.map}: it reaches {farthest:,.0f} m from its frame's origin, and the simulator's limit is "
            f"{FARTHEST:,} m. Simulate a copy with a nearer origin"
        )
    return grid


@functools.lru_cache(2)
def _interned(grid: Grid) -> Grid:
    """The first of equal grids, with all that has been worked out from it."""
    return grid


@functools.lru_cache(2)
def map_of_arena(arena: Arena) -> Grid:
    cells = np.maximum(np.round(np.array(arena) / ARENA_CELL), 1).astype(int)
    return Grid.around_free(np.zeros(cells, bool), ARENA_CELL, -cells * ARENA_CELL / 2)


def map_name(task: Task) -> str:
    return "the generated map" if task.map == GENERATED else os.path.basename(task.map or "")
