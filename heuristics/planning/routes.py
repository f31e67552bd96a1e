"""Shortest routes for the payload among obstacles, for a whole batch at once."""

import math

import torch
from torch import Tensor

from envsim.config.task import Arena, Task
from envsim.geometry.vec import Vec
from envsim.state import State

CELL = 0.06  # m
MAX_CELLS = 96  # along a side
UNREACHED = 1e4
DIRECTIONS = 32
LOOK_AHEAD = 0.15  # m
COMFORT = 0.15  # m of room beside the payload, for its pushers; with less, a cell costs more


class Routes:
    """Holds each env's cost to its goal from every cell of a grid. Cells near an obstacle or a wall cost more."""

    def __init__(self, task: Task, arena: Arena, state: State) -> None:
        # The grid is square, so that its cells are. What lies beyond the nearer walls has no room.
        side = max(arena)
        cells, self._half_side = min(MAX_CELLS, math.ceil(side / CELL)), side / 2
        ticks = torch.linspace(-side / 2, side / 2, cells, device=state.steps.device)
        grid = Vec(ticks.repeat(cells), ticks.repeat_interleave(cells))[:, None]  # [cells^2, 1]
        to_walls = torch.minimum(arena.width / 2 - grid.x.abs(), arena.depth / 2 - grid.y.abs())
        room = torch.minimum(_to_obstacles(task, state, grid), to_walls) - state.payload_radii.bounding
        pace = 1 + 10 * (1 - room / COMFORT).relu() ** 2 + torch.where(room < -0.05, 100.0, 0.0)
        to_goal = (grid - state.goals.position).length()
        start = torch.where(to_goal < task.goal.radius + side / cells, to_goal, UNREACHED)
        self._cost = _spread(*(rows.T.reshape(-1, cells, cells) for rows in (start, pace * side / (cells - 1))))

    def replace(self, envs: Tensor, fresh: Routes) -> None:
        self._cost[envs] = fresh._cost

    def course(self, envs: Tensor, position: Vec) -> Vec:
        """The way to go, as unit vectors [envs], from `position` in the layouts numbered `envs`."""
        ways = Vec.at_angle(torch.arange(DIRECTIONS, device=envs.device) * (2 * math.pi / DIRECTIONS))
        ahead = (position[:, None] + ways * LOOK_AHEAD).stack(-1)[:, None] / self._half_side
        cost = torch.nn.functional.grid_sample(self._cost[envs, None], ahead, padding_mode="border", align_corners=True)
        return (ways * (cost[:, 0, 0] / -0.01).softmax(1)).sum(1).unit()


def _to_obstacles(task: Task, state: State, points: Vec) -> Tensor:
    """[points, envs]. A moving obstacle counts wherever it can be."""
    obstacles, gaps = state.obstacles, []
    for along in (-1, -0.5, 0, 0.5, 1) if task.obstacles.any_moving else (0,):
        placed = obstacles.at(obstacles.anchor + obstacles.sweep * along)
        chunks = (Vec(x, y) for x, y in zip(points.x.split(64), points.y.split(64), strict=True))  # bounds the memory
        gaps.append(torch.cat([placed.nearest(chunk)[0].amin((1, 2)) for chunk in chunks]))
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
