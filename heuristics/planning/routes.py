"""Shortest routes for the payload among obstacles, for a whole batch at once."""

import math

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.geometry.convex import Convex
from envsim.geometry.vec import Vec
from envsim.state import Load, Paths, State

CELL = 0.06  # m
MAX_CELLS = 96  # along a side
UNREACHED = 1e4
DIRECTIONS = 32
LOOK_AHEAD = 0.15  # m
COMFORT = 0.15  # m of room beside the payload, for its pushers; with less, a cell costs more


class Routes:
    """Holds each env's cost to its goal from every cell of a grid. Cells near an obstacle or a wall cost more."""

    def __init__(self, task: Task, arena: float, state: State) -> None:
        cells, self._wall = min(MAX_CELLS, math.ceil(arena / CELL)), arena / 2
        ticks = torch.linspace(-self._wall, self._wall, cells, device=state.goal.device)
        grid = Vec(ticks.repeat(cells), ticks.repeat_interleave(cells))[:, None]  # [cells^2, 1]
        room = torch.minimum(_to_obstacles(task, state, grid), self._wall - torch.maximum(grid.x.abs(), grid.y.abs()))
        room = room - Load(*state.load).reach
        pace = 1 + 10 * (1 - room / COMFORT).relu() ** 2 + 100 * (room < -0.05)
        to_goal = (grid - Vec(*state.goal[:2])).length()
        start = torch.where(to_goal < task.goal.radius + arena / cells, to_goal, UNREACHED)
        self._cost = _spread(*(rows.T.reshape(-1, cells, cells) for rows in (start, pace * arena / (cells - 1))))

    def replace(self, envs: Tensor, fresh: "Routes") -> None:
        self._cost[envs] = fresh._cost

    def course(self, envs: Tensor, position: Vec) -> Vec:
        """The way to go, as unit vectors [envs], from `position` in the layouts numbered `envs`."""
        ways = Vec.at_angle(torch.arange(DIRECTIONS, device=envs.device) * (2 * math.pi / DIRECTIONS))
        ahead = (position[:, None] + ways * LOOK_AHEAD).stack(-1)[:, None] / self._wall
        cost = torch.nn.functional.grid_sample(self._cost[envs, None], ahead, padding_mode="border", align_corners=True)
        return (ways * (cost[:, 0, 0] / -0.01).softmax(1)).sum(1).unit()


def _to_obstacles(task: Task, state: State, points: Vec) -> Tensor:
    """[points, envs]. A moving obstacle counts wherever it can be."""
    paths, shapes = Paths(*state.obstacle_paths), Convex.unpack(state.obstacle_shapes)
    gaps = []
    for along in (-1, -0.5, 0, 0.5, 1) if task.obstacles.any_moving else (0,):
        placed = shapes.moved(Vec(paths.x, paths.y) + Vec(paths.sweep_x, paths.sweep_y) * along)
        chunks = (Vec(x, y) for x, y in zip(points.x.split(64), points.y.split(64), strict=True))  # bounds the memory
        gaps.append(torch.cat([placed.nearest(chunk[:, None])[0].amin(1) for chunk in chunks]))
    return torch.stack(gaps).amin(0)


def _spread(cost: Tensor, step: Tensor) -> Tensor:
    """Solves the eikonal equation on [envs, cells, cells], whose fronts are round, so no direction is favoured."""
    cost, step = cost.contiguous(), step.contiguous()
    for _ in range(cost.shape[1] ** 2):
        padded = torch.nn.functional.pad(cost, (1, 1, 1, 1), value=UNREACHED)
        across = torch.minimum(padded[:, 1:-1, :-2], padded[:, 1:-1, 2:])
        along = torch.minimum(padded[:, :-2, 1:-1], padded[:, 2:, 1:-1])
        lead = torch.minimum((across - along).abs(), step)
        reached = torch.minimum(across, along) + (lead + (2 * step**2 - lead**2).sqrt()) / 2
        if (cost - reached).max() < 1e-2:
            break
        cost = torch.minimum(cost, reached)
    return cost
