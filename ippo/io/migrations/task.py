"""The task that means today what a stored one meant up to 0.2.0."""

import math
from typing import Any, NamedTuple

from envsim.config.limits import top_speed_time
from envsim.config.schema import changed, flatten, to_plain
from envsim.config.task import TIME_UNIT, Task
from envsim.errors import InputError
from envsim.scene.regions import (
    GROWTH,
    MOST_GROWTH,
    Region,
    Regions,
    crush_clearance,
    goal_clearance,
    obstacle_spacing,
    payload_clearance,
    plan_regions,
)

FORCES = "agents.capacity", "agents.capacities", "agents.grip", "payload.friction"
ROUNDING = 1e-9  # m
LARGEST_ARENA = 100.0  # m, that a task may ask for


def migrated_task(old: Task) -> Task:
    return changed(old, _units(old) | _moved_regions(old))


def effort_scale(old: Task) -> float:
    """Effort was counted per step, and is now per 0.1 s."""
    return old.dt / TIME_UNIT


def force_scale(old: Task) -> float:
    """A force's gain depends on the time that drag is given for. This factor makes up for the change."""
    if old.dt == TIME_UNIT or old.drag < 1e-9:
        return 1.0
    return old.dt * (1 / old.drag - 1 / 4) / top_speed_time(changed(old, {"drag": _drag(old)}))


def _drag(old: Task) -> float:
    """Per 0.1 s, from per step."""
    kept = _scaled((1 - old.drag) ** (TIME_UNIT / old.dt), 1)
    return min(1 - kept, math.nextafter(1, 0))


def _units(old: Task) -> dict[str, Any]:
    if old.dt == TIME_UNIT:
        return {}
    settings, effort = flatten(to_plain(old)), effort_scale(old)
    factors = dict.fromkeys(FORCES, force_scale(old)) | {"agents.battery": effort, "reward.energy": 1 / effort}
    return {"drag": _drag(old)} | {path: _scaled(settings[path], factor) for path, factor in factors.items()}


def _scaled(value: Any, factor: float) -> Any:
    """Rounded, so that every machine comes to the same settings, and a run resumes on any."""
    if isinstance(value, list):
        return [_scaled(item, factor) for item in value]
    return None if value is None else float(f"{value * factor:.12g}")


class _Plan(NamedTuple):
    side: float  # m, of the arena
    regions: dict[str, Region]


def _moved_regions(old: Task) -> dict[str, Any]:
    """Spells out where bodies started, if today's rules would start them elsewhere or refuse the task."""
    plan = _former_plan(old)
    if plan is None or plan.side > LARGEST_ARENA or _still_holds(plan, old):
        return {}
    changes: dict[str, Any] = {"arena": plan.side}
    for name, region in plan.regions.items():
        changes |= {f"{name}.x": [region.left, region.right], f"{name}.y": [region.bottom, region.top]}
    # Random obstacles may now spread the regions further, and push one that was moved to a wall beyond it.
    while old.obstacles.count and _plan_today(changed(old, changes)) is None and changes["arena"] < LARGEST_ARENA:
        changes["arena"] = min(GROWTH * changes["arena"], LARGEST_ARENA)
    return changes


def _plan_today(task: Task) -> Regions | None:
    try:
        return plan_regions(task)
    except InputError:
        return None


def _still_holds(plan: _Plan, task: Task) -> bool:
    if (today := _plan_today(task)) is None:
        return False
    pairs = [(plan.side, side) for side in today.arena]
    for name, region in plan.regions.items():
        pairs += zip(region, getattr(today, name), strict=True)
    return all(math.isclose(then, now, abs_tol=10 * ROUNDING) for then, now in pairs)


def _former_plan(task: Task) -> _Plan | None:
    """0.2.0 moved each region into the arena, and the payload's between the other two. None if it had no room."""
    scale = _former_growth(task)
    if scale is None or task.arena[0] != task.arena[1]:
        return None
    wall, radius, reach = scale * task.arena[0] / 2, task.agents.radius[1], task.payload.bounding_radius

    def inside(body: Any, margin: float) -> Region:
        return Region(*(_clamped(side * scale, margin - wall, wall - margin) for side in (*body.x, *body.y)))

    agents, goal = inside(task.agents, radius), inside(task.goal, reach)
    payload = inside(task.payload, payload_clearance(task))
    leftmost, rightmost = agents.right + radius + reach + ROUNDING, goal.left - goal_clearance(task) - ROUNDING
    if leftmost > rightmost:
        return None
    left, right = (_clamped(side, leftmost, rightmost) for side in (payload.left, payload.right))
    return _Plan(2 * wall, {"agents": agents, "payload": payload._replace(left=left, right=right), "goal": goal})


def _former_growth(task: Task) -> float | None:
    """0.2.0 scaled the whole arena until the random obstacles fitted its middle half."""
    obstacles = task.obstacles
    extent = obstacles.size[1] / math.sqrt(2) + (obstacles.sweep if obstacles.moving else 0)
    pitch = 2 * extent + obstacle_spacing(task)
    under_payload = 2 if extent + payload_clearance(task) < pitch / math.sqrt(2) else 9
    off_walls = extent + (crush_clearance(task) if obstacles.moving else 0)
    scale = 1.0
    assert task.agents.x and task.goal.x  # every release before maps had both
    while scale < MOST_GROWTH:
        wall = scale * task.arena[0] / 2
        left = max(-wall / 2, task.agents.x[1] * scale + task.agents.radius[1])
        right = min(wall / 2, task.goal.x[0] * scale)
        sides = right - left - 2 * extent, 2 * (wall - off_walls)
        places = math.prod(max(0, math.floor(side / pitch) + 1) for side in sides)
        if not obstacles.count or places >= obstacles.count + under_payload:
            return scale
        scale *= GROWTH
    return None


def _clamped(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)
