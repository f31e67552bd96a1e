"""For each cell of a map and each quadrant, a large free rectangle that starts there. A ray crosses one in a jump."""

import numpy as np
from numpy.typing import NDArray

HEIGHTS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 127  # cells; each is at most twice the one before
SIDE_BITS = 7


def free_rectangles(solid: NDArray[np.bool_]) -> NDArray[np.int32]:
    """[quadrants, cells]: height << SIDE_BITS | width, in cells, and 0 in a wall.

    Each quadrant's table is of the map turned clockwise until that quadrant is the first.
    """
    return np.array([_in_first_quadrant(np.rot90(solid, -turns).copy()).ravel() for turns in range(4)], np.int32)


def _in_first_quadrant(solid: NDArray[np.bool_]) -> NDArray[np.int16]:
    column = np.arange(len(solid), dtype=np.int32)[:, None]
    next_wall = np.minimum.accumulate(np.where(solid, column, len(solid))[::-1])[::-1]
    width = np.minimum(next_wall - column, HEIGHTS[-1]).astype(np.int16)
    best, best_score, height = np.zeros_like(width), np.zeros_like(width), 1
    for taller in HEIGHTS:
        if more := taller - height:
            width[:, :-more] = np.minimum(width[:, :-more], width[:, more:])
        height = taller
        # The shorter side counts most, since a ray may run in any direction.
        score = np.minimum(width, height) * 128 + np.where(width > 0, (width + height) // 2, 0)
        best = np.where(score > best_score, width | height << SIDE_BITS, best)
        best_score = np.maximum(score, best_score)
    return best
