"""ROS map files for tests."""

from pathlib import Path

import numpy as np
from PIL import Image

OFFICE = str(Path(__file__).parent / "fixtures" / "office" / "map.yaml")
"""x from -2.5 to 5.5 and y from -2 to 2.5, with a wall at x = 1.5 whose door spans y from -0.6 to 1.1."""


def write_map(folder, pixels, **keys):
    """With what nav2's map saver writes, but for `keys`. A key of None is left out."""
    saved = {"image": "map.pgm", "resolution": 0.05, "origin": [0, 0, 0], "negate": 0}
    keys = saved | {"occupied_thresh": 0.65, "free_thresh": 0.196} | keys
    Image.fromarray(np.asarray(pixels, np.uint8)).save(folder / keys["image"])
    path = folder / "map.yaml"
    path.write_text("".join(f"{key}: {value}\n" for key, value in keys.items() if value is not None))
    return path


def write_rooms(folder, width, depth, walls=(), origin=(0, 0), cell=0.05):
    """A floor of this size in m. `walls` are (left, bottom, right, top), from its lower left corner."""
    x, y = np.meshgrid(np.arange(cell / 2, width, cell), np.arange(cell / 2, depth, cell))
    pixels = np.full(x.shape, 254)
    for left, bottom, right, top in walls:
        pixels[(left < x) & (x < right) & (bottom < y) & (y < top)] = 0
    return write_map(folder, pixels[::-1], resolution=cell, origin=[*origin, 0])
