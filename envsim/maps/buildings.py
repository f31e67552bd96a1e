"""Random buildings to train in, side by side on one map: rooms with doors, pillars, shelves and furniture."""

import numpy as np
from numpy.typing import NDArray

from envsim.maps.grid import Grid

CELL = 0.05  # m
PLOT, PLOTS_PER_SIDE = 220, 6  # cells along the side of each building's plot
SIDES = 4.0, 10.5  # m, of a building
NARROWEST_ROOM = 2.6  # m
DOORS = 1.2, 2.0  # m wide
FURNITURE = 0.06  # the most pieces per square metre


def generate_map(seed: int) -> Grid:
    rng = np.random.default_rng(seed)
    plots = [[_building(rng) for _ in range(PLOTS_PER_SIDE)] for _ in range(PLOTS_PER_SIDE)]
    return Grid.around_free(np.block(plots), CELL, np.full(2, -PLOT * PLOTS_PER_SIDE * CELL / 2))


def _building(rng: np.random.Generator) -> NDArray[np.bool_]:
    plot = np.ones((PLOT, PLOT), bool)
    floor = plot[: _cells(rng, *SIDES), : _cells(rng, *SIDES)]
    floor[:] = False
    for _ in range(rng.poisson(rng.uniform(0, FURNITURE) * floor.size * CELL**2)):
        _furnish(rng, floor)
    _divide(rng, floor, int(rng.integers(3)))
    return plot


def _divide(rng: np.random.Generator, room: NDArray[np.bool_], times: int) -> None:
    """With a wall across its longer side, which has one door. `room` is a view, and is drawn into."""
    room = room if room.shape[0] >= room.shape[1] else room.T
    narrowest = round(NARROWEST_ROOM / CELL)
    if not times or len(room) <= 2 * narrowest:
        return
    at, thickness, width = rng.integers(narrowest, len(room) - narrowest), _cells(rng, CELL, 0.3), _cells(rng, *DOORS)
    door = rng.integers(room.shape[1] - width)
    room[at : at + thickness] = True
    for half in room[:at], room[at + thickness :]:
        _divide(rng, half, times - 1)
    room[at - width : at + thickness + width, door : door + width] = False


def _furnish(rng: np.random.Generator, floor: NDArray[np.bool_]) -> None:
    """With a post, a block or a shelf, which may stand at an angle."""
    lengths, depths = [((0.05, 0.4), (0.05, 0.4)), ((0.4, 1.4), (0.4, 1.0)), ((1.5, 4.0), (0.1, 0.8))][rng.integers(3)]
    angle = rng.uniform(0, np.pi) if rng.random() < 0.4 else rng.integers(2) * np.pi / 2
    x, y = (np.arange(cells) - rng.uniform(0, cells) for cells in floor.shape)
    own = (x[:, None] + 1j * y) * np.exp(-1j * angle)
    floor |= (abs(own.real) <= _cells(rng, *lengths) / 2) & (abs(own.imag) <= _cells(rng, *depths) / 2)


def _cells(rng: np.random.Generator, least: float, most: float) -> int:
    return round(rng.uniform(least, most) / CELL)
