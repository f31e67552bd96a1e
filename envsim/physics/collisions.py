"""Counts collisions, by going through a step again one substep at a time."""

import torch
from torch import Tensor

from envsim.config.limits import substeps
from envsim.config.static import Dials, Rules, pack_dials
from envsim.config.task import Task
from envsim.physics import drives as robots
from envsim.physics import integrator as physics
from envsim.physics.contacts import Obstacles
from envsim.state import Motion, State

CLOSING_SPEED = 0.05  # m/s


def collisions(task: Task, arena: float, state: State, actions: Tensor) -> Tensor:
    """[envs]: contacts of an agent with another, or with an obstacle, that close faster than CLOSING_SPEED.

    Two bodies collide at most once in a step.
    """
    rules, packed = Rules.of(task), pack_dials(task, arena).to(actions.device)
    dials, radius, hits = Dials(*packed), task.agents.radius, []
    for now in physics.stages(rules, packed, substeps(task), state, robots.actuate(rules, dials, state, actions)[1]):
        pos, vel = Motion.unpack(now["agents"])
        apart = pos[:, None] - pos
        gap, closing = apart.length() - 2 * radius, -(vel[:, None] - vel).dot(apart.unit())
        if "obstacles" in now:
            obstacles = Obstacles.placed(now["obstacle_shapes"], now["obstacles"])
            distance, outward = obstacles.shape.nearest(pos[:, None])
            gap = torch.cat([gap, distance - radius], 1)
            closing = torch.cat([closing, -(vel[:, None] - obstacles.vel).dot(outward)], 1)
        hits.append((closing > CLOSING_SPEED) & (gap < closing * dials.h))  # [agents, agents + obstacles, envs]
    hit, team = torch.stack(hits).any(0), task.agents.count
    return hit[:, :team].sum((0, 1)) / 2 + hit[:, team:].sum((0, 1))
