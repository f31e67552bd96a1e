"""Analytic lidar. Scans are [agents, rays, envs], so one agent's tables stay in the cache for all of its rays.

Two things make it fast. A ray and its opposite lie on one line, and share all of its arithmetic. And ranges are
compared as integers, in one instruction that also rules out a miss, where a minimum of floats takes eight.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import greatest, least, materialise, slices
from envsim.geometry.bodies import Bodies, per_part
from envsim.geometry.vec import Vec
from envsim.parts import Scanners
from envsim.sensors import noise
from envsim.sensors.map_rays import MapHits, cast_on_map
from envsim.state import State
from envsim.world import World

HIT_CLASSES = ("nothing", "payload", "agent", "obstacle", "wall")
SIGN_BIT = -(2**31)
GAP = 16  # floats after each row of a table. Rows a multiple of 4 kB apart would evict each other from the cache


class Scan(NamedTuple):
    """Each is a list of blocks of rays, in order."""

    ranges: list[Tensor]
    classes: list[Tensor]  # indices in HIT_CLASSES; no blocks unless the task observes them


def rank(ranges: Tensor) -> Tensor:
    """Integers in the order of the ranges, with all that are negative or NaN after infinity."""
    return ranges.view(torch.int32) ^ SIGN_BIT


def from_rank(ranks: Tensor) -> Tensor:
    return (ranks ^ SIGN_BIT).view(torch.float32)


class Lines(NamedTuple):
    """Some rays, which also stand for their opposites."""

    direction: Vec  # [lines, 1], or [agents, lines, envs] where they turn with the agents
    indices: slice
    rays: int  # in a whole scan
    agents: int


class Faces(NamedTuple):
    """Convex parts, by `geometry.rays`."""

    table: Tensor  # [x and y of each gradient, parts, agents, 1, envs + GAP]

    def cast(self, lines: Lines) -> tuple[Tensor, Tensor]:
        def hit(bounds: list[Tensor]) -> Tensor:
            # As integers, the positive floats keep their order, and any negative one lies below them.
            return rank(1 / greatest(functools.reduce(torch.minimum, bounds)).view(torch.float32))

        rows = self.table[..., :-GAP].unbind()
        bounds = [
            lines.direction.dot(gradient).view(torch.int32) for gradient in map(Vec, rows[::2], rows[1::2], strict=True)
        ]
        return hit(bounds), hit([bound ^ SIGN_BIT for bound in bounds])


class Discs(NamedTuple):
    table: Tensor  # [3, discs, agents, 1, envs + GAP]: x and y from the agent; the radius squared, or -1 for no disc

    def cast(self, lines: Lines) -> tuple[Tensor, Tensor]:
        x, y, radius_squared = self.table[..., :-GAP].unbind()
        ahead, behind = _enter_discs(Vec(x, y), radius_squared, lines.direction)
        return least(ahead), least(behind)


class Teammates(NamedTuple):
    """With the team listed again after the phantoms, the discs that follow an agent are all but itself."""

    ring: Tensor  # [3, agents + phantoms + agents, envs + GAP]: x, y, radius squared
    origin: Vec | None  # [agents, 1, envs], unless it is the centre of the agent's own disc

    def cast(self, lines: Lines) -> tuple[Tensor, Tensor]:
        (_, listed, row), agents = self.ring.shape, lines.agents
        x, y, radius_squared = self.ring.as_strided(
            (3, listed - agents, agents, 1, row - GAP), (listed * row, row, row, 0, 1)
        )
        offset = Vec(x[1:], y[1:]) - (self.origin or Vec(x[0], y[0]))
        ahead, behind = _enter_discs(offset, radius_squared[1:], lines.direction)
        return ahead.amin(0), behind.amin(0)


class Map(NamedTuple):
    hits: MapHits

    def cast(self, lines: Lines) -> tuple[Tensor, Tensor]:
        first, last, device = lines.indices.start, lines.indices.stop, self.hits.ranges.device
        ray = torch.arange(first, last, dtype=torch.int32, device=device)[:, None]
        return rank(self.hits.of(ray, lines.rays)), rank(self.hits.of(ray + lines.rays // 2, lines.rays))


class Target(NamedTuple):
    """`shapes.cast` gives the rank of the nearest hit along some rays, and along their opposites."""

    kind: str
    shapes: Faces | Discs | Teammates | Map
    inside: Tensor | None  # [agents, envs]: above 0 where the agent's centre is on or in one


class Surroundings(NamedTuple):
    """All that can be worked out before the loop over rays."""

    targets: list[Target]
    farthest: Tensor  # [agents, envs]: the rank of the lidar's range, or of 0 from inside a body
    forward: Vec | None  # [agents, 1, envs]: the direction of ray 0, unless it is +x


def survey(world: World, state: State) -> Surroundings:
    config, origin, forward = world.config, state.agents.position, None
    if "motors" in state:
        forward = Vec.at_angle(state.wheels.heading).materialise()
        origin = (origin + forward * state.scanners.mount).materialise()
    targets = _bodies("payload", state.payload_bodies(), origin, config.round_payload)
    if config.lidar_sees_agents:
        targets.append(_teammates(state, origin, config.sees_turrets))
    if "obstacles" in state:
        targets += _bodies("obstacle", state.obstacle_bodies(), origin, config.round_obstacles)
    is_inside = functools.reduce(operator.add, [target.inside for target in targets if target.inside is not None]) > 0
    if world.walls:
        heading = state.wheels.heading if forward else torch.zeros_like(origin.x)
        hits = cast_on_map(world.walls, origin, heading, Vec(*world.rays), world.params.lidar_range)
        targets.append(Target("wall", Map(hits), None))
    elif config.lidar_sees_walls:
        targets.append(_walls(Vec(world.solver.half_width, world.solver.half_depth), origin))
    if not config.ray_classes:  # nothing else reads it
        targets = [target._replace(inside=None) for target in targets]
    farthest = rank(torch.where(is_inside, 0.0, world.params.lidar_range))
    return Surroundings(targets, farthest, forward and forward[:, None])


def scan(world: World, state: State, surroundings: Surroundings, noisy: bool) -> Scan:
    config, (targets, farthest, forward) = world.config, surroundings
    errors = noise.LidarErrors.of(world.params, state) if noisy else None

    def read(hits: Sequence[Tensor], first_ray: int) -> tuple[Tensor, Tensor | None]:
        nearest = functools.reduce(torch.minimum, hits, farthest[:, None])
        ranges, classes = from_rank(nearest), _classes(targets, hits, nearest) if config.ray_classes else None
        if errors:
            ranges, classes = errors.apply(ranges, classes, first_ray)
        if "scanners" in state:
            is_blind = _is_blind(state.scanners, ranges, world.rays[0, first_ray : first_ray + ranges.shape[1], None])
            ranges = torch.where(is_blind, world.params.lidar_range, ranges)
            classes = None if classes is None else torch.where(is_blind, 0.0, classes)
        return ranges, classes

    has_opposites = config.rays % 2 == 0
    lines = config.rays // 2 if has_opposites else config.rays
    bodies = sum(state.tensor(name).shape[1] for name in ("agents", "phantoms", "obstacles") if name in state)
    ahead, behind = [], []
    for some in slices(lines, bodies * farthest.numel()):
        rays = Vec(*world.rays[:, some, None])
        block = Lines(rays.rotate(forward) if forward else rays, some, config.rays, farthest.shape[0])
        forwards, backwards = zip(*(target.shapes.cast(block) for target in targets), strict=True)
        ahead.append(read(forwards, some.start))
        if has_opposites:
            behind.append(read(backwards, lines + some.start))
    blocks = ahead + behind
    return Scan([ranges for ranges, _ in blocks], [classes for _, classes in blocks if classes is not None])


def _is_blind(scanners: Scanners, ranges: Tensor, cosine: Tensor) -> Tensor:
    """`cosine` is of each ray's angle from the heading."""
    at_the_edge = materialise((scanners.field_of_view / 2).cos() - 1e-6)
    return (ranges < scanners.min_range[:, None]) | (cosine < at_the_edge[:, None])


def _enter_discs(offset: Vec, radius_squared: Tensor, rays: Vec) -> tuple[Tensor, Tensor]:
    along = offset.dot(rays)
    half_chord = (radius_squared - offset.cross(rays).square()).sqrt()  # NaN on a miss
    return rank(along - half_chord), (along + half_chord).view(torch.int32)  # the second is rank(-along - half_chord)


def _classes(targets: list[Target], hits: Sequence[Tensor], nearest: Tensor) -> Tensor:
    classes = torch.zeros_like(nearest, dtype=torch.float32)
    for target, hit in zip(targets, hits, strict=True):
        is_nearest = hit == nearest if target.inside is None else (hit == nearest) | (target.inside[:, None] > 0)
        classes = torch.where(is_nearest, float(HIT_CLASSES.index(target.kind)), classes)
    return classes


def _bodies(kind: str, bodies: Bodies, origin: Vec, has_discs: bool) -> list[Target]:
    def table(*rows: Tensor) -> Tensor:
        """From [agents, parts, bodies, envs], as the loop over rays reads them."""
        return _with_gaps(torch.stack([row.flatten(1, 2).transpose(0, 1)[:, :, None] for row in rows]))

    def anywhere(inside: Tensor) -> Tensor:
        return torch.where(inside, 1.0, 0.0).sum((1, 2))

    gradients, inside = bodies.ray_bounds(origin)
    targets = [Target(kind, Faces(table(*itertools.chain(*gradients))), anywhere(inside))]
    if has_discs:
        offset, radius = bodies.disc_centres() - per_part(origin), bodies.shape.radius
        radius_squared = torch.where(radius > 0, radius.square(), -1.0).expand_as(offset.x)
        targets.append(
            Target(kind, Discs(table(*offset, radius_squared)), anywhere(offset.dot(offset) <= radius_squared))
        )
    return targets


def _teammates(state: State, origin: Vec, sees_turrets: bool) -> Target:
    centre, radius = state.agents.position, state.agent_properties.radius
    if sees_turrets:
        centre, radius = origin, state.scanners.turret_radius
    apart, radius_squared = origin - centre[:, None], radius.square()
    around = torch.where(apart.dot(apart) <= radius_squared[:, None], 1.0, 0.0).sum(0) - 1  # less its own disc
    phantoms = state.phantoms.position(state.payloads)
    rows = zip([*centre, radius_squared], [*phantoms, radius_squared[0].expand_as(phantoms.x)], strict=True)
    ring = torch.cat([block for own, others in rows for block in (own, others, own)]).unflatten(0, (3, -1))
    return Target("agent", Teammates(_with_gaps(ring), None if centre is origin else origin[:, None]), around)


def _walls(wall: Vec, origin: Vec) -> Target:
    """Four parts of one edge each."""
    zero = torch.zeros_like(origin.x)
    right, top, left, bottom = (1 / gap.clamp(min=1e-9) for gap in (*(wall - origin), *(wall + origin)))
    table = torch.stack([right, -left, zero, zero, zero, zero, top, -bottom]).unflatten(0, (2, 4))[..., None, :]
    return Target("wall", Faces(_with_gaps(table)), None)


def _with_gaps(table: Tensor) -> Tensor:
    return torch.cat([table, table.new_zeros(*table.shape[:-1], GAP)], -1)
