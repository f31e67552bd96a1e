"""Where things may start, once the payload's size and the obstacles have been allowed for."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from envsim.config.limits import top_speed
from envsim.config.task import Task
from envsim.errors import InputError

AGENTS_PER_COLUMN = 16  # keeps a crowd looking random, while there is room
LONGEST_DEAL = 16  # steps


class Region(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    @staticmethod
    def of(x: tuple[float, float], y: tuple[float, float], scale: float, limit: float) -> "Region":
        """The ranges, scaled, then held within +-`limit`."""
        return Region(*(min(max(value * scale, -limit), limit) for value in (*x, *y)))

    def between(self, left: float, right: float) -> "Region":
        return self._replace(left=min(max(self.left, left), right), right=min(max(self.right, left), right))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom


class Lattice(NamedTuple):
    """Places for random obstacles that are sure to keep their spacing."""

    band: Region  # of their centres
    columns: int
    rows: int


@dataclass(frozen=True)
class Regions:
    arena: float  # m; larger than the task's where random obstacles need the room
    agents: Region
    agent_columns: int
    payload: Region
    goal: Region
    lattice: Lattice
    shortest_episode: int  # steps that no team can beat, up to LONGEST_DEAL


def obstacle_spacing(task: Task) -> float:
    """Between the surfaces of random obstacles, in m."""
    return 2 * task.payload.largest_size


def payload_clearance(task: Task) -> float:
    """From the payload's centre to any obstacle at the start: room for it at any angle, and for a pusher."""
    return task.payload.largest_reach + 4 * task.agents.radius


def crush_clearance(task: Task) -> float:
    """Around a moving obstacle. Nothing stops one, so whatever it pinned would be crushed."""
    return 2 * task.payload.largest_reach + 4 * task.agents.radius


def plan_regions(task: Task) -> Regions:
    """Refuses a layout that cannot fit."""
    scale, lattice = _grow_arena(task)
    wall, radius, reach = scale * task.arena / 2, task.agents.radius, task.payload.largest_reach
    if payload_clearance(task) >= wall:
        raise InputError(f"a payload of {task.payload.largest_size:g} m does not fit an arena of {2 * wall:g} m")

    agents = Region.of(task.agents.x, task.agents.y, scale, wall - radius)
    goal = Region.of(task.goal.x, task.goal.y, scale, wall - reach)
    payload = Region.of(task.payload.x, task.payload.y, scale, wall - payload_clearance(task))
    finish = task.goal.radius + (reach if task.goal.delivered_when == "touching" else 0)
    leftmost, rightmost = agents.right + radius + reach, goal.left - finish - radius
    if leftmost > rightmost:
        raise InputError(
            f"a payload of {task.payload.largest_size:g} m has no room to start between the agents (x up to "
            f"{agents.right:g}) and the goal (x from {goal.left:g}). Agents start on the left and the goal lies on "
            "the right: move agents.x and goal.x apart, in a larger arena if need be."
        )
    payload = payload.between(leftmost, rightmost)
    team_mass = task.agents.count * task.agents.mass
    pushing_speed = top_speed(task) * team_mass / (team_mass + task.payload.lightest)
    fastest = (goal.left - finish - payload.right) / (pushing_speed * task.dt)
    shortest = max(1, min(int(fastest), task.max_steps, LONGEST_DEAL))
    return Regions(scale * task.arena, agents, _agent_columns(task, agents), payload, goal, lattice, shortest)


def _agent_columns(task: Task, region: Region) -> int:
    count, diameter = task.agents.count, 2 * task.agents.radius
    most_columns, most_rows = int(region.width / diameter) + 1, int(region.height / diameter) + 1
    if count > most_columns * most_rows:
        raise InputError(
            f"{count} agents of radius {task.agents.radius:g} m do not fit their start region, which holds "
            f"{most_columns * most_rows}. Widen agents.x or agents.y."
        )
    if task.agents.formation == "even":
        return math.ceil(count / most_rows)
    return min(math.ceil(count / min(most_rows, AGENTS_PER_COLUMN)), most_columns)


def _grow_arena(task: Task) -> tuple[float, Lattice]:
    obstacles = task.obstacles
    extent = obstacles.size[1] / math.sqrt(2) + (obstacles.sweep if obstacles.moving else 0)
    pitch = 2 * extent + obstacle_spacing(task)
    under_payload = 2 if extent + payload_clearance(task) < pitch / math.sqrt(2) else 9  # places that it can rule out
    off_walls = extent + (crush_clearance(task) if obstacles.moving else 0)
    scale = 1.0
    while True:
        wall = scale * task.arena / 2
        left = max(-wall / 2, task.agents.x[1] * scale + task.agents.radius)
        right = min(wall / 2, task.goal.x[0] * scale)
        band = Region(left + extent, right - extent, off_walls - wall, wall - off_walls)
        lattice = Lattice(band, *(max(0, math.floor(side / pitch) + 1) for side in (band.width, band.height)))
        if not obstacles.count or lattice.columns * lattice.rows >= obstacles.count + under_payload:
            return scale, lattice
        if scale > 100:
            raise InputError("random obstacles find no room in the middle of the arena, between agents.x and goal.x")
        scale *= 1.05
