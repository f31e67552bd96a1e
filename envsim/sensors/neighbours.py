"""The nearest bodies within a sensing radius, as a set of fixed size with empty places masked."""

import torch
from torch import Tensor

from envsim.config.static import Dials, Rules
from envsim.geometry.convex import Convex
from envsim.geometry.vec import Vec
from envsim.sensors.lidar import HIT_CLASSES
from envsim.state import Load, Motion, Paths, RigidMotion, State

BODY_FIELDS = ("x", "y", "vx", "vy", "radius", "kind")
"""Of each place: the centre seen from the agent, the velocity, the reach, and the index in HIT_CLASSES. Empty is 0."""


def neighbours(rules: Rules, dials: Dials, state: State) -> Tensor:
    """[envs, agents, places x BODY_FIELDS]. The payload has the first place, so that a crowd cannot displace it."""
    agents, payload, paths = (
        Motion.unpack(state.agents),
        RigidMotion.unpack(state.payload),
        Paths(*state.obstacle_paths),
    )
    places, radius = rules.observation.neighbours - 1, rules.observation.sensing_radius
    phantoms, nowhere = Vec(*state.phantoms[:2]) + payload.pos * state.phantoms[2], state.goal.new_zeros(places, 1)
    shapes, centre = Convex.unpack(state.obstacle_shapes), paths.centre(state.steps)
    drift = (paths.centre(state.steps + 1) - centre) * dials.per_dt
    others = [
        _bodies(agents.pos, agents.vel, rules.agent_radius, "agent"),
        _bodies(phantoms, payload.vel * state.phantoms[2], rules.agent_radius, "agent"),
        _bodies(centre, drift, (shapes.corner.length() + shapes.radius).amax(0), "obstacle"),
        _bodies(payload.pos + Vec(nowhere + 2 * radius + 4 * dials.wall, nowhere), payload.vel, 0.0, "nothing"),
    ]
    table, own = torch.cat(others, 1), state.agent_pos  # [envs, bodies, fields], [envs, agents, 2]
    apart = Vec(table[:, None, :, 0] - own[..., :1], table[:, None, :, 1] - own[..., 1:])
    body, agent = (torch.arange(size, device=own.device) for size in (table.shape[1], own.shape[1]))
    nearest = torch.where(body == agent[:, None], torch.inf, apart.dot(apart)).topk(places, largest=False).indices
    chosen = table[torch.arange(own.shape[0], device=own.device)[:, None, None], nearest]
    load = _bodies(payload.pos[None], payload.vel[None], Load(*state.load).reach, "payload")
    seen = torch.cat([load[:, None].expand(-1, own.shape[1], -1, -1), chosen], 2)
    offset = seen[..., :2] - own[:, :, None]
    within = offset.square().sum(-1, keepdim=True) <= radius**2
    return torch.where(within, torch.cat([offset, seen[..., 2:]], -1), 0.0).flatten(2)


def _bodies(pos: Vec, vel: Vec, radius: Tensor | float, kind: str) -> Tensor:
    """From rows [bodies, envs] to [envs, bodies, BODY_FIELDS]."""
    zero = torch.zeros_like(pos.x)
    rows = pos.x, pos.y, vel.x, vel.y, radius, HIT_CLASSES.index(kind)
    return torch.stack([zero + row for row in rows]).permute(2, 1, 0)
