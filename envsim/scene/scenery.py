"""Draws where the payload, the goal and the obstacles start: at random, or around those of `obstacles.map`."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.torch_internals import tree_map_only
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.geometry.vec import Vec
from envsim.parts import Obstacles
from envsim.rng import RNG
from envsim.scene.regions import Region, Regions, crush_clearance, obstacle_spacing, payload_clearance
from envsim.state import State

SHUFFLES = 2  # passes over the obstacles
TRIES = 4  # new places offered to an obstacle in each pass
GRID = 96  # points along each side of a start region that a map is tested on


class Scene(NamedTuple):
    payload: Vec  # [envs]
    goal: Vec
    obstacles: Obstacles | None


def draw_point(rng: RNG, region: Region, *shape: int) -> Vec:
    return Vec(rng.uniform(region.left, region.right, *shape), rng.uniform(region.bottom, region.top, *shape))


def draw_obstacle_shapes(rng: RNG, task: Task, envs: int) -> tuple[Vec, Tensor]:
    """The half sizes and radii, [obstacles, envs], of squares and discs."""
    shape = task.obstacles.count, envs
    is_box, half = rng.index(2, *shape) > 0, rng.uniform(*task.obstacles.size, *shape) / 2
    half_side = torch.where(is_box, half, 0.0)
    return Vec(half_side, half_side), half - half_side


class RandomScenery:
    """Starts from places that are sure to be valid, then moves each obstacle to valid places drawn at random.

    So the work is bounded, and obstacles always keep their spacing.
    """

    def __init__(self, task: Task, regions: Regions, device: torch.device) -> None:
        self._task, self._regions = task, regions
        lattice = regions.lattice
        self._lattice = _grid(lattice.band, lattice.columns, lattice.rows, device)[:, None]
        self._moves = (torch.arange(task.obstacles.count, device=device) < task.obstacles.moving)[:, None]

    def draw(self, rng: RNG, envs: int) -> Scene:
        payload, goal = draw_point(rng, self._regions.payload, envs), draw_point(rng, self._regions.goal, envs)
        settings, count = self._task.obstacles, self._task.obstacles.count
        if not count:
            return Scene(payload, goal, None)
        half_size, radius = draw_obstacle_shapes(rng, self._task, envs)
        angle, course, phase = rng.uniform(0, 2 * math.pi, 3, count, envs)
        travel = torch.where(self._moves, settings.sweep, 0.0)
        kept_clear = [payload, goal] if self._regions.lattice.covers_goal else [payload]
        anchor = self._place(rng, kept_clear, extent=half_size.x * math.sqrt(2) + radius + travel)
        rate = torch.full_like(radius, settings.speed * self._task.dt / settings.sweep)
        sweep = Vec.at_angle(course) * travel
        return Scene(payload, goal, Obstacles(anchor, angle, half_size, radius, sweep, phase, rate))

    def leaves_room(self, state: State) -> Tensor:
        """[envs]: no obstacle had to stay near the payload or the goal."""
        obstacles, points = state.obstacles, (state.payloads.position, state.goals.position)
        distance = torch.minimum(*((obstacles.anchor - point).length() for point in points))
        return (distance - obstacles.bounding_radius - obstacles.sweep.length() >= payload_clearance(self._task)).all(0)

    def _place(self, rng: RNG, kept_clear: list[Vec], extent: Tensor) -> Vec:
        """Centres [obstacles, envs] of discs of radius `extent` that keep the spacing."""
        count, envs = extent.shape
        clearance, spacing = payload_clearance(self._task), obstacle_spacing(self._task)

        def room(centre: Vec) -> Tensor:
            return torch.stack([(centre - point).length() for point in kept_clear]).amin(0) - clearance

        taken = room(self._lattice) < extent.amax(0)
        chosen = (rng.uniform(0, 1, *taken.shape) + taken).topk(count, dim=0, largest=False).indices
        centre = self._lattice[chosen, 0]
        for index in list(range(count)) * SHUFFLES:
            needed = extent + extent[index] + spacing
            needed[index] = 0
            for _ in range(TRIES):
                offer = draw_point(rng, self._regions.lattice.band, envs)
                valid = (((offer - centre).length() - needed).amin(0) >= 0) & (room(offer) >= extent[index])
                centre.x[index], centre.y[index] = Vec.where(valid, offer, centre[index])
        return centre


class FixedScenery:
    """The same obstacles in every env. The payload and the goal start wherever their regions are free."""

    def __init__(self, task: Task, regions: Regions, device: torch.device) -> None:
        def column(values: list[float]) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)[:, None]

        def vectors(points: list[tuple[float, float]]) -> Vec:
            return Vec(column([x for x, _ in points]), column([y for _, y in points]))

        fixed, pace = task.obstacles.map, task.obstacles.speed * task.dt
        self._obstacles = Obstacles(
            anchor=vectors([each.at for each in fixed]),
            angle=column([math.radians(each.angle) for each in fixed]),
            half_size=vectors([each.box or (0, 0) for each in fixed]) * 0.5,
            radius=column([(each.disc or 0) / 2 for each in fixed]),
            sweep=vectors([each.sweep for each in fixed]),
            phase=column([0] * len(fixed)),
            rate=column([pace / math.hypot(*each.sweep) if any(each.sweep) else 0 for each in fixed]),
        )
        self._device = device
        self._check_sweeps(task, regions)
        self._payload = self._free(regions.payload, payload_clearance(task), "payload")
        self._goal = self._free(regions.goal, task.payload.bounding_radius, "goal")
        slack = math.hypot(regions.agents.width, regions.agents.depth) / (GRID - 1) / 2
        self.among_agents = bool(
            self._gaps(_grid(regions.agents, GRID, GRID, device)).min() < task.agents.radius[1] + slack
        )

    def draw(self, rng: RNG, envs: int) -> Scene:
        payload, goal = (free[rng.index(len(free.x), envs)] for free in (self._payload, self._goal))
        return Scene(payload, goal, tree_map_only(Tensor, lambda rows: rows.expand(-1, envs), self._obstacles))

    def _gaps(self, points: Vec) -> Tensor:
        """From points [..., count] to each obstacle as it starts: [..., obstacles, count]."""
        return self._obstacles.at(self._obstacles.anchor).nearest(points)[0][..., 0, :, :]

    def _free(self, region: Region, clearance: float, name: str) -> Vec:
        points = _grid(region, GRID, GRID, self._device)
        free = self._gaps(points).amin(0) >= clearance
        if not free.any():
            raise InputError(f"the map leaves no room for the {name} to start; move {name}.x or {name}.y")
        return points[free]

    def _check_sweeps(self, task: Task, regions: Regions) -> None:
        room, obstacles = crush_clearance(task), self._obstacles
        track = obstacles.anchor + obstacles.sweep * torch.linspace(-1, 1, GRID, device=self._device)
        itself = torch.eye(len(obstacles.radius), dtype=torch.bool, device=self._device)[..., None]
        to_others = torch.where(itself, math.inf, self._gaps(track) - obstacles.sweep.length()).amin(1)
        to_wall = torch.minimum(regions.arena.width / 2 - track.x.abs(), regions.arena.depth / 2 - track.y.abs())
        tightest = (torch.minimum(to_others, to_wall) - obstacles.bounding_radius).amin(1)
        for number, (obstacle, gap) in enumerate(zip(task.obstacles.map, tightest.tolist(), strict=True), 1):
            if any(obstacle.sweep) and gap < room:
                raise InputError(
                    f"obstacle {number} of the map moves within {room:.2f} m of a wall or another obstacle, "
                    "where it could crush the payload; give it more room or a shorter sweep"
                )


def _grid(region: Region, columns: int, rows: int, device: torch.device) -> Vec:
    x = torch.linspace(region.left, region.right, columns, device=device)
    y = torch.linspace(region.bottom, region.top, rows, device=device)
    return Vec(x.repeat(rows), y.repeat_interleave(columns))
