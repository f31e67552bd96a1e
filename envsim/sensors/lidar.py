"""Analytic lidar. Scans are [envs, agents, rays]; rays come last, so one vector instruction casts many."""

import functools
import math

import torch
from torch import Tensor

from envsim.compile.hints import env_major, in_slices, stored
from envsim.config.static import Dials, Rules
from envsim.geometry.convex import Convex
from envsim.geometry.vec import Vec
from envsim.state import Motion, RigidMotion, State

HIT_CLASSES = ("nothing", "payload", "agent", "obstacle", "wall")
TOUCH = 1e-6  # m: an origin this near to a surface is on it
GRAZE = 1e-6  # rad: a ray this near to a corner hits it
STEEP = 1e12


def ray_directions(count: int) -> Tensor:
    """[2, rays]."""
    angles = torch.arange(count, dtype=torch.float64) * (2 * math.pi / count)
    return Vec.at_angle(angles).stack().float()


def scan(rules: Rules, dials: Dials, state: State, directions: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Each ray's range and the index of what it hit in HIT_CLASSES.

    `noise` is [2, envs, agents, rays]: standard normal values, then uniform ones.
    """
    lidar, rays, origin = rules.lidar, Vec(*directions), Motion.unpack(state.agents).pos
    payload = RigidMotion.unpack(state.payload)
    outline = rules.payload_outline(state.payload_shape, payload)
    hits = {"payload": _to_convex(origin, outline, rays, rules.round_payload)}
    if lidar.sees_agents:
        phantoms = Vec(*state.phantoms[:2]) + payload.pos * state.phantoms[2]
        hits["agent"] = _to_teammates(rules, origin, phantoms, rays)
    if state.obstacle_paths.shape[1]:
        hits["obstacle"] = _to_convex(origin, state.obstacles_in_world(), rays, has_discs=True)
    if lidar.sees_walls:
        hits["wall"] = _to_walls(origin, dials.wall, rays)

    ranges = functools.reduce(torch.minimum, hits.values()).clamp(max=lidar.range)
    classes = torch.zeros_like(ranges)
    if rules.observation.ray_classes:
        for name, distance in hits.items():
            classes = torch.where(distance == ranges, HIT_CLASSES.index(name), classes)
    if lidar.noise:
        ranges = torch.where(ranges < lidar.range, (ranges + lidar.noise * noise[0]).clamp(0, lidar.range), ranges)
    if lidar.dropout:
        lost = noise[1] < lidar.dropout
        ranges, classes = torch.where(lost, lidar.range, ranges), torch.where(lost, 0.0, classes)
    return ranges, classes


def _by_env(*rows: Tensor) -> tuple[Tensor, ...]:
    """From [bodies, ..., envs] to [envs, bodies, ..., 1], ready to meet the rays."""
    return env_major(torch.broadcast_tensors(*rows))[..., None].unbind(2)


def _to_convex(origin: Vec, shape: Convex, rays: Vec, has_discs: bool) -> Tensor:
    """1 / range to a convex part is the least of a few linear functions of the ray's direction.

    Each edge that faces the agent gives one. So do the two corners where the outline turns away from the agent:
    these are steep, and fall below zero as soon as a ray passes outside them.
    """
    to_corner = shape.corner - origin[:, None, None]  # [agents, edges, parts, envs]
    height = -to_corner.dot(shape.normal)
    facing = stored((height > TOUCH).float())
    turn = facing - facing.roll(1, 1)
    first, last = ((to_corner * side.relu()).sum(1) for side in (turn, -turn))
    first, last = (first * GRAZE - first.left()) * STEEP, (last * GRAZE + last.left()) * STEEP
    edges = Vec.where(facing > 0, shape.normal * (-1 / height), first[:, None])
    inside = facing.amax(1) == 0  # [agents, parts, envs]
    slopes = [first, last, *(edges[:, edge] for edge in range(facing.shape[1]))]
    table = _by_env(*(axis for slope in slopes for axis in (slope.x, slope.y)))
    bounds = [rays.dot(Vec(x, y)) for x, y in zip(table[::2], table[1::2], strict=True)]
    nearness = functools.reduce(torch.minimum, bounds)  # [envs, agents, parts, rays]
    ranges = 1 / (nearness.amax(2).relu() + 1e-9)
    if has_discs:
        centre = shape.corner[0]
        is_disc = shape.radius > 0
        x, y, radius_squared = _by_env(centre.x, centre.y, torch.where(is_disc, shape.radius.square(), -1.0))
        own = Vec(*_by_env(origin.x, origin.y))
        ranges = torch.minimum(ranges, _to_discs(own, Vec(x, y)[:, None], radius_squared[:, None], rays))
        inside = inside | (is_disc & ((origin[:, None] - centre).length() <= shape.radius))
    return ranges * _by_env(1 - inside.float().amax(1))[0]


def _to_teammates(rules: Rules, origin: Vec, phantoms: Vec, rays: Vec) -> Tensor:
    radius_squared, others = rules.agent_radius**2, origin.x.shape[0] + phantoms.x.shape[0] - 1
    apart = origin[:, None] - origin
    outside = (apart.dot(apart) <= radius_squared).float().sum(1) < 2  # an agent is always inside itself
    # With the team listed twice, the discs after an agent are all but itself.
    ring = stored(torch.cat([team.stack(1).flatten(0, 1) for team in (origin, phantoms, origin)]).T)
    discs = ring.as_strided((*origin.x.T.shape, others + 1, 2), (ring.shape[1], 2, 2, 1))

    def cast(table: Tensor) -> Tensor:
        centres = Vec(table[..., :1], table[..., 1:])
        return _to_discs(centres[:, :, 0], centres[:, :, 1:], radius_squared, rays)

    return in_slices(cast, discs, work_per_row=discs.shape[1] * others * rays.x.shape[0]) * outside.float().T[..., None]


def _to_discs(origin: Vec, centres: Vec, radius_squared: Tensor | float, rays: Vec) -> Tensor:
    """`origin` is [envs, agents, 1] and `centres` [envs, agents, discs, 1]. A disc around the origin is not seen."""
    offset = centres - origin[:, :, None]
    entry = offset.dot(rays) - (radius_squared - offset.cross(rays).square()).sqrt()  # NaN on a miss
    return torch.where(entry > 0, entry, 1e9).amin(2)


def _to_walls(origin: Vec, wall: Tensor, rays: Vec) -> Tensor:
    def along_axis(start: Tensor, step: Tensor) -> Tensor:
        return (wall - start * step.sign()).relu() / step.abs().clamp(min=1e-9)

    x, y = _by_env(origin.x, origin.y)
    return torch.minimum(along_axis(x, rays.x), along_axis(y, rays.y))
