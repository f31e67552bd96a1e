"""Places obstacles: at random, or from a user's map."""

import math

import torch
from torch import Tensor

from envsim.config.task import FixedObstacle, Task
from envsim.errors import InputError
from envsim.geometry import outlines as shapes
from envsim.geometry.convex import Convex, convex_table
from envsim.geometry.vec import Vec
from envsim.rng import Draws
from envsim.scene.regions import Region, Regions, crush_clearance, obstacle_spacing, payload_clearance
from envsim.state import Paths

SHUFFLES = 2  # passes over the obstacles
TRIES = 4  # new places offered to an obstacle in each pass
GRID = 96  # points along each side of a start region that a map is tested on


class RandomObstacles:
    """Starts from places that are sure to be valid, then moves each obstacle to valid places drawn at random.

    So the work is bounded, and no layout is ever invalid.
    """

    def __init__(self, task: Task, regions: Regions, device: torch.device) -> None:
        self._task, self._regions = task, regions
        self._table = convex_table([shapes.disc(1), shapes.union([shapes.rectangle(0, 0, 1, 1)])])[:, :, 0].to(device)
        band, columns, rows = regions.lattice
        self._lattice = _grid(band, columns, rows, device)[:, None]
        self._moves = (torch.arange(task.obstacles.count, device=device) < task.obstacles.moving)[:, None]

    def draw(self, draws: Draws, envs: int) -> tuple[Vec, Vec, Tensor, Tensor]:
        """Where the payload and the goal start, then `State.obstacle_shapes` and `State.obstacle_paths`."""
        payload, goal = draws.point(self._regions.payload, envs), draws.point(self._regions.goal, envs)
        settings, count = self._task.obstacles, self._task.obstacles.count
        if not count:
            return payload, goal, payload.x.new_zeros(6, 4, 0, envs), payload.x.new_zeros(6, 0, envs)
        is_box, size = draws.index(2, count, envs), draws.uniform(*settings.size, count, envs)
        angle, course, phase = draws.uniform(0, 2 * math.pi, 3, count, envs)
        shape = Convex.unpack(self._table[:, :, is_box]).scaled(size).turned(Vec.at_angle(angle))
        travel = settings.sweep * self._moves
        centre = self._place(draws, payload, extent=size * torch.where(is_box > 0, 0.5**0.5, 0.5) + travel)
        sweep = Vec.at_angle(course) * travel
        rate = torch.full_like(size, settings.speed * self._task.dt / settings.sweep)
        return payload, goal, shape.pack(), torch.stack(Paths(centre.x, centre.y, sweep.x, sweep.y, phase, rate))

    def _place(self, draws: Draws, payload: Vec, extent: Tensor) -> Vec:
        """Centres [obstacles, envs] of discs of radius `extent` that keep the spacing."""
        count, envs = extent.shape
        clearance, spacing = payload_clearance(self._task), obstacle_spacing(self._task)
        taken = (self._lattice - payload).length() < clearance + extent.amax(0)
        chosen = (draws.uniform(0, 1, *taken.shape) + taken).topk(count, dim=0, largest=False).indices
        centre = self._lattice[chosen, 0]
        for index in list(range(count)) * SHUFFLES:
            needed = extent + extent[index] + spacing
            needed[index] = 0
            for _ in range(TRIES):
                offer = draws.point(self._regions.lattice.band, envs)
                margin = ((offer - centre).length() - needed).amin(0)
                valid = (margin >= 0) & ((offer - payload).length() >= clearance + extent[index])
                centre.x[index], centre.y[index] = Vec.where(valid, offer, centre[index]).stack()
        return centre


class MapObstacles:
    """The same obstacles in every env. The payload and the goal start wherever their regions are free."""

    def __init__(self, task: Task, regions: Regions, device: torch.device) -> None:
        outlines = [_outline(obstacle) for obstacle in task.obstacles.map]
        size = torch.tensor([[outline.drawn_size] for outline in outlines])
        angle = torch.tensor([[math.radians(obstacle.angle)] for obstacle in task.obstacles.map])
        self._shape = Convex.unpack(convex_table(outlines).transpose(2, 3)).scaled(size).turned(Vec.at_angle(angle))
        reach = [max(math.hypot(*obstacle.sweep), 1e-9) for obstacle in task.obstacles.map]
        rows = [
            (*obstacle.at, *obstacle.sweep, 0, task.obstacles.speed * task.dt / travel * any(obstacle.sweep))
            for obstacle, travel in zip(task.obstacles.map, reach, strict=True)
        ]
        self._paths = torch.tensor(rows, dtype=torch.float32).T[..., None]
        self._check(task, regions)
        self._payload = self._free(regions.payload, payload_clearance(task), "payload").to(device)
        self._goal = self._free(regions.goal, task.payload.largest_reach, "goal").to(device)
        self._packed = self._shape.pack().to(device), self._paths.to(device)

    def draw(self, draws: Draws, envs: int) -> tuple[Vec, Vec, Tensor, Tensor]:
        payload, goal = (Vec(*free[:, draws.index(free.shape[1], envs)]) for free in (self._payload, self._goal))
        shape, paths = (rows.expand(*rows.shape[:-1], envs) for rows in self._packed)
        return payload, goal, shape, paths

    def _at_start(self) -> Convex:
        return self._shape.moved(Vec(self._paths[0], self._paths[1]))

    def _free(self, region: Region, clearance: float, name: str) -> Tensor:
        points = _grid(region, GRID, GRID, torch.device("cpu"))
        free = self._at_start().nearest(points[None])[0].amin(0) >= clearance
        if not free.any():
            raise InputError(f"the map leaves no room for the {name} to start; move {name}.x or {name}.y")
        return points[free].stack()

    def _check(self, task: Task, regions: Regions) -> None:
        start = regions.agents
        slack = math.hypot(start.width, start.height) / (GRID - 1) / 2
        gaps = self._at_start().nearest(_grid(start, GRID, GRID, torch.device("cpu"))[None])[0].amin(1)
        for number, gap in enumerate(gaps.tolist(), 1):
            if gap < task.agents.radius + slack:
                raise InputError(f"obstacle {number} of the map lies where the agents start; move it, or agents.x")

        room, paths = crush_clearance(task), Paths(*self._paths)
        extent = (self._shape.corner.length() + self._shape.radius).amax(0)  # [obstacles, 1]
        sweep = Vec(paths.sweep_x, paths.sweep_y)
        track = Vec(paths.x, paths.y) + sweep * torch.linspace(-1, 1, GRID)
        gaps = self._at_start().nearest(track[:, None])[0] - sweep.length() + torch.eye(len(extent))[..., None] * 1e9
        to_wall = regions.arena / 2 - torch.maximum(track.x.abs(), track.y.abs())
        tightest = (torch.minimum(gaps.amin(1), to_wall) - extent).amin(1)
        for number, (obstacle, gap) in enumerate(zip(task.obstacles.map, tightest.tolist(), strict=True), 1):
            if any(obstacle.sweep) and gap < room:
                raise InputError(
                    f"obstacle {number} of the map moves within {room:.2f} m of a wall or another obstacle, "
                    "where it could crush the payload; give it more room or a shorter sweep"
                )


def _outline(obstacle: FixedObstacle) -> shapes.Outline:
    return shapes.union([shapes.rectangle(0, 0, *obstacle.box)]) if obstacle.box else shapes.disc(obstacle.disc or 0)


def _grid(region: Region, columns: int, rows: int, device: torch.device) -> Vec:
    x = torch.linspace(region.left, region.right, columns, device=device)
    y = torch.linspace(region.bottom, region.top, rows, device=device)
    return Vec(x.repeat(rows), y.repeat_interleave(columns))
