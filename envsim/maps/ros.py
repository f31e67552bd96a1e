"""Reads a ROS occupancy map, a YAML file and its image, by the rules of nav2's map server."""

import math
import warnings
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field
from scipy import ndimage

from envsim.config import documents
from envsim.config.schema import Number, Section, Share, build, section
from envsim.errors import InputError
from envsim.maps.grid import Grid

MAX_CELLS = 25_000_000  # 250 m by 250 m in cells of 5 cm
SOLID_FROM = 0.5  # the occupancy at which a cell of a `scale` or `raw` map is a wall


@section
class _Description(Section):
    image: Annotated[str, Field(min_length=1)]
    resolution: Annotated[Number, Field(ge=0.005, le=0.5)]
    origin: tuple[Number, Number, Number]  # x and y of the image's lower left corner in m, and its yaw in rad
    occupied_thresh: Share
    free_thresh: Share
    negate: bool
    mode: Literal["trinary", "scale", "raw"] = "trinary"


def read_map(path: str | Path) -> Grid:
    """Occupied and unknown cells are solid."""
    path = Path(path).expanduser()
    given = documents.read(path)
    try:
        # The map server passes over keys that it does not know, and mapping tools add some.
        described = build(_Description, {key: given[key] for key in given.keys() & _Description.__annotations__})
        shade, is_opaque = _read_image(path.parent / Path(described.image).expanduser())
        solid = _solid(shade, is_opaque, described)[::-1].T  # an image's first row is the map's top
        if solid.all():
            raise InputError("no cell is free; check negate, free_thresh and mode")
        x, y, yaw = described.origin
        if yaw:
            return _turned(Grid.around_free(solid, described.resolution, (0, 0)), yaw, (x, y))
        return Grid.around_free(solid, described.resolution, (x, y))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_image(path: Path) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Each pixel's shade from 0 for black to 1 for white, and whether it is wholly opaque."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=["PPM", "PNG", "BMP"]) as image:
            _check_size(image.width * image.height, "its image")
            if image.mode.startswith("I"):  # 16 bits of grey
                return np.asarray(image, np.float32) / np.float32(65535), np.ones((image.height, image.width), np.bool_)
            grey, alpha = np.asarray(image.convert("RGBA").convert("LA")).transpose(2, 0, 1)
            return grey.astype(np.float32) / 255, alpha == 255
    except FileNotFoundError:
        raise InputError(f"its image {path} is missing") from None
    except Image.DecompressionBombError:
        raise InputError(f"its image has more than {MAX_CELLS:,} cells") from None
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError) as error:  # Pillow raises all three for a damaged file
        raise InputError(f"its image {path} cannot be read as PGM, PNG or BMP: {error}") from None


def _check_size(cells: int, what: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{what} has {cells:,} cells, and the limit is {MAX_CELLS:,}. Crop it, or use larger cells")


def _solid(shade: NDArray[np.float32], is_opaque: NDArray[np.bool_], described: _Description) -> NDArray[np.bool_]:
    if described.mode == "raw":  # the pixel is the occupancy in percent, and unknown above 100
        return np.round(shade * 255) >= 100 * SOLID_FROM
    occupancy = shade if described.negate else 1 - shade
    is_free = occupancy <= described.free_thresh
    if described.mode == "scale":
        is_free |= occupancy < described.free_thresh + SOLID_FROM * (described.occupied_thresh - described.free_thresh)
    return ~(is_free & is_opaque)


def _turned(grid: Grid, yaw: float, origin: tuple[float, float]) -> Grid:
    """Resampled onto the axes of the map's frame. Cells of half the size keep a wall of one cell closed."""
    cell = grid.cell / 2
    rotation = np.array([[math.cos(yaw), -math.sin(yaw)], [math.sin(yaw), math.cos(yaw)]])
    (left, bottom), (right, top) = grid.corner, grid.far_corner
    corners = np.array([[left, bottom], [left, top], [right, bottom], [right, top]]) @ rotation.T
    corner = corners.min(0)
    columns, rows = np.ceil((corners.max(0) - corner) / cell).astype(int).tolist()
    _check_size(columns * rows, "turned by the origin's yaw, it")
    first = (rotation.T @ (corner + cell / 2) - grid.corner) / grid.cell - 0.5  # in the old cells
    solid = ndimage.affine_transform(grid.solid, rotation.T / 2, first, (columns, rows), order=0, mode="nearest")
    return Grid.around_free(solid, cell, corner + origin)
