"""The nearest bodies within a sensing radius, as a set of fixed size with empty places masked."""

import torch
from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.sensors.lidar import HIT_CLASSES
from envsim.state import State
from envsim.world import World

BODY_FIELDS = ("x", "y", "vx", "vy", "radius", "kind")
"""Of each place: the centre seen from the agent, the velocity, the bounding radius, and the index in HIT_CLASSES."""
OUT_OF_RANGE = 1e4  # m


def neighbours(world: World, state: State) -> Tensor:
    """[agents, places x BODY_FIELDS, envs]. The payload has the first place, so that a crowd cannot displace it."""
    agents, payloads, radius = state.agents, state.payloads, state.agent_properties.radius
    places = world.config.neighbours - 1
    nowhere = radius.new_full((places, radius.shape[1]), OUT_OF_RANGE)
    others = [
        _bodies(*agents, radius, "agent"),
        _bodies(state.phantoms.position(payloads), state.phantoms.velocity(payloads), radius[0], "agent"),
        _bodies(Vec(nowhere, nowhere), Vec(nowhere, nowhere), nowhere, "nothing"),
    ]
    if "obstacles" in state:
        obstacles, steps = state.obstacles, state.episode.steps
        velocity = obstacles.velocity(steps, world.params.dt)
        others.append(_bodies(obstacles.position(steps), velocity, obstacles.bounding_radius, "obstacle"))
    table, own = torch.cat(others, 1), state.agent_pos  # [envs, bodies, fields], [envs, agents, 2]
    apart = Vec(table[:, None, :, 0] - own[..., :1], table[:, None, :, 1] - own[..., 1:])
    body, agent = (torch.arange(size, device=own.device) for size in (table.shape[1], own.shape[1]))
    nearest = torch.where(body == agent[:, None], torch.inf, apart.dot(apart)).topk(places, largest=False).indices
    chosen = table[torch.arange(own.shape[0], device=own.device)[:, None, None], nearest]
    payload = _bodies(payloads.position, payloads.velocity, state.payload_radii.bounding, "payload")
    seen = torch.cat([payload[:, None].expand(-1, own.shape[1], -1, -1), chosen], 2)
    offset = seen[..., :2] - own[:, :, None]
    within = offset.square().sum(-1, keepdim=True) <= world.params.sensing_radius.square()
    return torch.where(within, torch.cat([offset, seen[..., 2:]], -1), 0.0).flatten(2).permute(1, 2, 0)


def _bodies(position: Vec, velocity: Vec, radius: Tensor, kind: str) -> Tensor:
    """From rows [bodies, envs] to [envs, bodies, BODY_FIELDS]."""
    kinds = torch.full_like(position.x, HIT_CLASSES.index(kind))
    return torch.stack([*position, *velocity, radius.expand_as(kinds), kinds]).permute(2, 1, 0)
