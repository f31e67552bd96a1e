"""Where things may start, once the payload's size and the obstacles have been allowed for."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from envsim.config.limits import top_speed
from envsim.config.task import Agents, Arena, Goal, Payload, Task
from envsim.errors import InputError

AGENTS_PER_COLUMN = 16  # keeps a crowd looking random, while there is room
LONGEST_REFILL = 16  # steps
SPARE_PLACES = 4  # for a payload and a goal among the obstacles. A layout in which they rule out more is dropped
GROWTH, MOST_GROWTH = 1.05, 100


class Region(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def depth(self) -> float:
        return self.top - self.bottom

    def scaled(self, factor: float) -> Region:
        return Region(*(side * factor for side in self))

    def grown(self, margin: float) -> Region:
        return Region(self.left - margin, self.right + margin, self.bottom - margin, self.top + margin)

    def within(self, other: Region) -> Region:
        """Their overlap. If there is none, its width or depth is negative."""
        left, bottom = max(self.left, other.left), max(self.bottom, other.bottom)
        return Region(left, min(self.right, other.right), bottom, min(self.top, other.top))

    def gap(self, other: Region) -> float:
        overlap = self.within(other)
        return math.hypot(min(overlap.width, 0), min(overlap.depth, 0))


def hull(*regions: Region) -> Region:
    lefts, rights, bottoms, tops = zip(*regions, strict=True)
    return Region(min(lefts), max(rights), min(bottoms), max(tops))


def floor_of(arena: Arena) -> Region:
    return Region(-arena.width / 2, arena.width / 2, -arena.depth / 2, arena.depth / 2)


class Lattice(NamedTuple):
    """Places for random obstacles that are sure to keep their spacing."""

    band: Region  # of their centres
    columns: int
    rows: int
    covers_goal: bool  # the band spans all regions, and may leave the payload and the goal no room


@dataclass(frozen=True)
class Regions:
    arena: Arena  # larger than the task's where random obstacles need the room
    agents: Region
    agent_columns: int
    payload: Region
    goal: Region
    lattice: Lattice
    in_a_row: bool  # agents, payload and goal lie left to right, so that no draw of theirs can meet
    shortest_episode: int  # steps that no team can beat, up to LONGEST_REFILL


def obstacle_spacing(task: Task) -> float:
    """Between the surfaces of random obstacles, in m."""
    return 2 * task.payload.largest_size


def payload_clearance(task: Task) -> float:
    """From the payload's centre to any obstacle at the start: room for it at any angle, and for a pusher."""
    return task.payload.bounding_radius + 4 * task.agents.radius[1]


def crush_clearance(task: Task) -> float:
    """Around a moving obstacle. Nothing stops one, so whatever it pinned would be crushed."""
    return 2 * task.payload.bounding_radius + 4 * task.agents.radius[1]


def goal_clearance(task: Task) -> float:
    """From the payload's centre to the goal's at the start, so that no episode begins finished."""
    touching = task.payload.bounding_radius if task.goal.delivered_when == "touching" else 0
    return task.goal.radius + touching + task.agents.radius[1]


def wall_margins(task: Task) -> dict[str, float]:
    """How near to a wall each may start, in m."""
    return {"agents": task.agents.radius[1], "payload": payload_clearance(task), "goal": task.payload.bounding_radius}


def plan_regions(task: Task) -> Regions:
    """Refuses a layout that cannot fit."""
    floor = floor_of(Arena(*task.arena))
    bodies: dict[str, Agents | Payload | Goal] = {"agents": task.agents, "payload": task.payload, "goal": task.goal}
    given = {name: Region(*(body.x or floor[:2]), *(body.y or floor[2:])) for name, body in bodies.items()}
    is_ordered = given["agents"].right <= given["payload"].left and given["payload"].right <= given["goal"].left
    scale, arena, lattice = _grow(task, given, is_ordered)
    if payload_clearance(task) >= min(arena) / 2:
        sides = " x ".join(f"{side:g}" for side in arena)
        raise InputError(f"a payload of {task.payload.largest_size:g} m does not fit an arena of {sides} m")

    radius, reach = task.agents.radius[1], task.payload.bounding_radius
    margins = wall_margins(task)
    agents, payload, goal = (_off_the_walls(name, given[name].scaled(scale), arena, margins[name]) for name in given)
    lane = payload._replace(left=agents.right + radius + reach, right=goal.left - goal_clearance(task))
    in_a_row = is_ordered and payload.within(lane).width >= 0
    payload = payload.within(lane) if in_a_row else payload

    team_mass = task.agents.count * task.agents.mass[1]
    pushing_speed = top_speed(task) * (
        1 if task.obstacles.any_moving else team_mass / (team_mass + task.payload.lightest)
    )
    least_travel = max(payload.gap(goal) - goal_clearance(task), 0) + radius
    shortest = max(1, min(int(least_travel / (pushing_speed * task.dt)), task.max_steps, LONGEST_REFILL))
    return Regions(arena, agents, _agent_columns(task, agents), payload, goal, lattice, in_a_row, shortest)


def _off_the_walls(name: str, region: Region, arena: Arena, margin: float) -> Region:
    """The part of a region that a body fits in. It is never moved."""
    room = floor_of(arena).grown(-margin)
    free = region.within(room.grown(1e-9))
    for axis, size, most in ("x", free.width, room.right), ("y", free.depth, room.top):
        if size < 0:
            raise InputError(
                f"{name}.{axis} lies outside the arena, or too near its wall: there is room from {-most:.3g} to "
                f"{most:.3g} m. Move {name}.{axis}, or make the arena larger."
            )
    return free


def _agent_columns(task: Task, region: Region) -> int:
    count, radius = task.agents.count, task.agents.radius[1]
    most_columns, most_rows = (int(side / (2 * radius)) + 1 for side in (region.width, region.depth))
    if count > most_columns * most_rows:
        raise InputError(
            f"{count} agents of radius {radius:g} m do not fit their start region, which holds "
            f"{most_columns * most_rows}. Widen agents.x or agents.y."
        )
    if task.agents.formation == "even":
        return math.ceil(count / most_rows)
    return min(math.ceil(count / min(most_rows, AGENTS_PER_COLUMN)), most_columns)


def _grow(task: Task, given: dict[str, Region], is_ordered: bool) -> tuple[float, Arena, Lattice]:
    """The least scale of the start regions at which the random obstacles fit among them, with its arena."""
    obstacles, radius = task.obstacles, task.agents.radius[1]
    extent = obstacles.size[1] / math.sqrt(2) + (obstacles.sweep if obstacles.moving else 0)
    pitch = 2 * extent + obstacle_spacing(task)
    ruled_out = 2 if extent + payload_clearance(task) < pitch / math.sqrt(2) else 9  # places under the payload
    needed = obstacles.count + (ruled_out if is_ordered else SPARE_PLACES)
    off_walls = extent + (crush_clearance(task) if obstacles.moving else 0)
    margins = wall_margins(task)
    used = hull(*(given[name].grown(margins[name]) for name in given)).within(floor_of(Arena(*task.arena)))
    scale = 1.0
    while scale < MOST_GROWTH:
        band = used.scaled(scale)
        width, depth = 2 * max(-band.left, band.right), 2 * max(-band.bottom, band.top)
        arena = Arena(max(task.arena[0], width), max(task.arena[1], depth))
        if is_ordered:
            band = band._replace(left=given["agents"].right * scale + radius, right=given["goal"].left * scale)
        band = band.grown(-extent).within(floor_of(arena).grown(-off_walls))
        columns, rows = (max(0, math.floor(side / pitch) + 1) for side in (band.width, band.depth))
        if not obstacles.count or columns * rows >= needed:
            return scale, arena, Lattice(band, columns, rows, covers_goal=not is_ordered)
        scale *= GROWTH
    raise InputError("random obstacles find no room between the start regions; move agents.x and goal.x apart")
