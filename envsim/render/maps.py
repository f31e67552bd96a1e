"""The part of a map that a picture shows."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from envsim.episodes import Frame
from envsim.maps.grid import Grid, Points

BORDER = 1.2  # m around all that happens
LEAST_ASPECT = 1.3  # of the width to the depth, as far as the map allows


def part_in_use(grid: Grid, frames: Sequence[Frame]) -> Points:
    """Its lower left and upper right corner."""
    places = [torch.cat([each.agent_pos[0], each.payload_pos, each.goal_pos]) for each, _, _ in frames]
    points = torch.cat([*places, frames[0].state.route.points.stack(-1)[:, 0]]).cpu().numpy()
    size = np.ptp(points, axis=0) + 2 * BORDER
    size[0] = max(size[0], LEAST_ASPECT * size[1])
    size = np.minimum(size, np.subtract(grid.far_corner, grid.corner))
    low = np.clip((points.min(0) + points.max(0) - size) / 2, grid.corner, grid.far_corner - size)
    return np.stack([low, low + size])


def wall_mask(grid: Grid, view: Points, pixels: tuple[int, int]) -> Image.Image:
    (left, bottom), (right, top) = np.clip((view - grid.corner) / grid.cell, 0, grid.solid.shape).tolist()
    mask = Image.fromarray(grid.solid.T).resize(pixels, Image.Resampling.NEAREST, (left, bottom, right, top))
    return mask.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
