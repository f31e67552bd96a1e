"""From the `neighbours` observation to network inputs."""

import torch
from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.sensors.neighbours import BODY_FIELDS

TYPICAL_SPEED = 0.4  # m/s
KINDS = 3  # payload, agent, obstacle
BODY_INPUTS = 7 + KINDS  # place, bearing, radius, velocity, then a flag per kind
PLACE_LIMIT = 2.0


def located(offset: Vec) -> tuple[Vec, Vec]:
    """An offset as a place, which is bounded by PLACE_LIMIT and finest nearby, and as a bearing."""
    return offset * (PLACE_LIMIT / (offset.length() + 0.5)), offset * (1 / (offset.length() + 0.1))


def body_inputs(observed: Tensor, axis: Vec) -> Tensor:
    """[..., places x BODY_INPUTS] in the frame of `axis`: empty places first, as zeros, and the nearest body last."""
    bodies = observed.unflatten(-1, (-1, len(BODY_FIELDS)))
    distance = torch.where(bodies[..., -1] > 0, bodies[..., :2].square().sum(-1), torch.inf)
    bodies = bodies.gather(-2, distance.argsort(-1, descending=True)[..., None].expand(bodies.shape))
    x, y, vx, vy, radius, kind = bodies.unbind(-1)
    axis = axis[..., None]
    (place, bearing), velocity = (
        located(Vec(x, y).inverse_rotate(axis)),
        Vec(vx, vy).inverse_rotate(axis) * (1 / TYPICAL_SPEED),
    )
    inputs = [place.x, place.y, bearing.x, bearing.y, 5 * radius, velocity.x, velocity.y]
    inputs += [(kind == index + 1).float() for index in range(KINDS)]
    return torch.where(kind[..., None] > 0, torch.stack(inputs, -1), 0.0).flatten(-2)
