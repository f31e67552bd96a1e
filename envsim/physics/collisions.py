"""Counts collisions, by going through a step again one substep at a time."""

import torch
from torch import Tensor

from envsim.geometry.bodies import per_part
from envsim.geometry.vec import Vec
from envsim.physics import drives, integrator
from envsim.state import State
from envsim.world import World

IMPACT_SPEED = 0.05  # m/s


def count_collisions(world: World, state: State, actions: Tensor) -> Tensor:
    """[envs]: contacts of an agent with another, or with an obstacle, that close faster than IMPACT_SPEED.

    `actions` are [envs, agents, 2]. Two bodies collide at most once in a step.
    """
    driven = drives.actuate(world, state, Vec(*actions.permute(2, 1, 0)))
    now, fixed = integrator.begin(world, driven.state, driven.command)
    radius, hits = state.agent_properties.radius, []
    for _ in range(int(world.substeps)):
        position, velocity = now.agents
        apart = position[:, None] - position
        gap, speed = apart.length() - radius[:, None] - radius, -(velocity[:, None] - velocity).dot(apart.unit())
        if fixed.obstacles:
            obstacles = fixed.obstacles.after(now.time)
            distance, outwards = obstacles.bodies.nearest(position)
            gap = torch.cat([gap, (distance - per_part(radius))[:, 0]], 1)
            speed = torch.cat([speed, -(per_part(velocity) - obstacles.velocity).dot(outwards)[:, 0]], 1)
        hits.append((speed > IMPACT_SPEED) & (gap < speed * world.solver.h))  # [agents, agents + obstacles, envs]
        now = integrator.substep(now, fixed)
    hit, team = torch.stack(hits).any(0), len(radius)
    return hit[:, :team].sum((0, 1)) / 2 + hit[:, team:].sum((0, 1))
