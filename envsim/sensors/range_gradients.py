"""Gradients of lidar ranges. The scan compares integers, so autograd cannot follow it."""

import torch
from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.sensors import lidar
from envsim.state import State
from envsim.world import World

GRAZING = 1e-3  # cosine between a ray and a normal, below which the range is too steep to have a useful gradient


def with_gradients(world: World, state: State, readings: Tensor) -> Tensor:
    """The same readings, [agents, rays, envs], of the scan that was taken in `state`.

    A ray ends where the gap to some surface is 0. By the implicit function theorem, its range changes as that gap does,
    divided by the cosine at which it meets the surface.
    """
    with torch.no_grad():
        ranges = torch.cat(lidar.scan(world, state, lidar.survey(world, state), noisy=False).ranges, 1)
    origin, direction = state.agents.position[:, None], Vec(*world.rays[:, None, :, None])
    if "motors" in state:
        forward = Vec.at_angle(state.wheels.heading)[:, None]
        origin, direction = origin + forward * state.scanners.mount[:, None], direction.rotate(forward)
    gaps, normals = zip(*_surfaces(world, state, origin, origin + direction * ranges), strict=True)
    nearest = torch.cat(gaps, 2).abs().argmin(2, keepdim=True)
    gap, x, y = (torch.cat(rows, 2).gather(2, nearest)[:, :, 0] for rows in (gaps, *zip(*normals, strict=True)))
    cosine = -Vec(x, y).dot(direction).detach()
    is_hit = (readings > 0) & (readings < world.params.lidar_range) & (cosine > GRAZING)
    return readings + torch.where(is_hit, (gap - gap.detach()) / cosine.clamp(min=GRAZING), 0.0)


def _surfaces(world: World, state: State, origin: Vec, point: Vec) -> list[tuple[Tensor, Vec]]:
    """The gap from each point to each, and its normal: [agents, rays, surfaces, envs]."""
    found = []
    for bodies in [state.payload_bodies(), *([state.obstacle_bodies()] if "obstacles" in state else [])]:
        gap, (x, y) = bodies.nearest(point)
        found.append((gap.flatten(2, 3), Vec(x.flatten(2, 3), y.flatten(2, 3))))
    point = point[:, :, None]
    if world.config.lidar_sees_agents:
        centre, radius = state.agents.position, state.agent_properties.radius
        if world.config.sees_turrets:
            centre, radius = origin[:, 0], state.scanners.turret_radius
        found.append(((point - centre).length() - radius, (point - centre).unit()))
    if world.walls:
        found.append(world.walls.plan.nearest(point))
    elif world.config.lidar_sees_walls:
        zero = torch.zeros_like(point.x)
        found.append((world.solver.half_width - point.x.abs(), Vec(-point.x.sign(), zero)))
        found.append((world.solver.half_depth - point.y.abs(), Vec(zero, -point.y.sign())))
    return found
