"""A convex shape as rays from one origin meet it.

Along a ray, 1 / range is the least of a few linear functions of the ray's direction. Each edge that faces the origin
gives one. So do the two corners of the silhouette: these are steep, and turn negative once a ray passes outside.
"""

from typing import NamedTuple

from torch import Tensor

from envsim.geometry.vec import Vec

TOUCH = 1e-6  # m: an origin this near to a surface is on it
GRAZE = 1e-6  # rad: a ray this near to a corner hits it
STEEP = 1e12


class RayBounds(NamedTuple):
    gradients: list[Vec]  # of the linear functions
    inside: Tensor  # the origin is on or in the shape, and the gradients mean nothing


def silhouette(to_left_corner: Vec, to_right_corner: Vec) -> tuple[Vec, Vec]:
    """The gradients for the outermost corners, as seen from the origin."""
    left = (to_left_corner * GRAZE - to_left_corner.left()) * STEEP
    return left, (to_right_corner * GRAZE + to_right_corner.left()) * STEEP
