"""How finely the solver must step to hold a task, and the tasks that it cannot hold."""

import math

from envsim.config.task import ROUTE_POINTS, TIME_UNIT, Task
from envsim.errors import InputError

MAX_SUBSTEPS = 400
MAX_BATCH_BYTES = 16 * 2**30
LONGEST_HALL = 100.0  # m, on a map
OVERLAP_AIM = 0.25  # of an agent's radius, between any two bodies


def coasting(task: Task, seconds: float) -> float:
    """The share of a velocity that drag leaves after this long."""
    return (1 - task.drag) ** (seconds / TIME_UNIT)


def top_speed_time(task: Task) -> float:
    """In s: a steady acceleration times this is the top speed.

    VMAS takes its drag once in 0.1 s and integrates that in two substeps, which gives this value.
    """
    return TIME_UNIT * (1 / task.drag - 1 / 4) if task.drag else math.inf


def impulse_time(task: Task, seconds: float) -> float:
    """In s: a force times this is its impulse over `seconds`, such that steps of any length reach that top speed."""
    if task.drag < 1e-9:
        return seconds
    return -math.expm1(math.log1p(-task.drag) * seconds / TIME_UNIT) * top_speed_time(task)


def top_speed(task: Task) -> float:
    """Of an agent, in m/s. With little drag, the run-up across the arena is what bounds it."""
    acceleration = task.agents.strongest_force / task.agents.mass[0]
    run_up = LONGEST_HALL if task.map else math.hypot(*task.arena)
    driven = min(acceleration * top_speed_time(task), math.sqrt(2 * acceleration * run_up))
    if task.has_twist_drive:
        driven = task.agents.top_speed[1]
    return driven + (task.obstacles.speed if task.obstacles.any_moving else 0)


def substeps(task: Task) -> int:
    """Enough to keep overlaps near OVERLAP_AIM or under it, in a hard impact and in a tight jam."""
    agents, payload = task.agents, task.payload
    allowed, (lightest, heaviest) = OVERLAP_AIM * _thinnest(task), agents.mass

    # A body that cannot give way leaves about half of an impact's travel as overlap.
    impact = 2 * allowed / top_speed(task)
    if agents.force_limit == "per_axis" and not any(payload.angle):  # faces lie along the axes, as the walls do
        impact *= 2**0.5
    if payload.turns:  # a corner can swing faster than the agent that pushes it
        impact = min(impact, 1.4 * allowed / top_speed(task))

    # A steady force F sinks a contact by F h^2 / m, with m the share of mass that the contact acts on. These are
    # the worst F / m in a cornered crowd, in units of one agent's, with factors fitted to the jams in the tests.
    on_agents = agents.count * min(0.7 * agents.count, 14)
    if not task.contact_friction:  # then a crowd presses like a fluid, by its depth
        on_agents = min(on_agents, 27 * math.sqrt(agents.count))
    on_payload = agents.count * (1 + (18 if payload.turns else 3) * lightest / payload.lightest)
    softness = max(on_agents, on_payload)
    jam = math.sqrt(allowed * lightest / (agents.strongest_force * softness))
    # The same crowd arriving at speed, which is worse than its steady force where drag is slight.
    stampede = allowed / (0.15 * top_speed(task) * math.sqrt(softness * math.sqrt(heaviest / lightest)))

    count = math.ceil(task.dt / min(impact, jam, stampede))
    if count > MAX_SUBSTEPS:
        raise InputError(
            f"the solver cannot hold this task: it would need {count} substeps, and the limit is {MAX_SUBSTEPS}. "
            "Use a shorter dt, a heavier payload, thicker obstacles, "
            "or agents that are fewer, weaker, larger or heavier."
        )
    return count


def _thinnest(task: Task) -> float:
    """In m. A corner that sank halfway into a thin body would come out on its far side."""
    obstacles, payload = task.obstacles, task.payload
    sizes = [min(fixed.box or [fixed.disc or math.inf]) for fixed in obstacles.map]
    sizes += [obstacles.size[0]] if obstacles.count else []
    sizes += [outline.width * payload.size_range(outline)[0] for outline in payload.outlines if obstacles.total]
    return min([task.agents.radius[0], *sizes])


def step_bytes(task: Task, num_envs: int, phantoms: int = 0, eager: bool = False) -> int:
    """About the most that a step holds at once. Eager code stores the many intermediates that a build does not."""
    agents, obstacles, parts = task.agents.count, task.obstacles.total, [o.parts for o in task.payload.outlines]
    corners = max([4, *(len(part) for each in parts for part in each)]) * max(1, *map(len, parts))
    scan = task.lidar.rays * (2 if task.observation.ray_classes else 1) if task.observation.has_lidar else 0
    pairs = agents + phantoms
    per_agent = 50 + 5 * scan + 16 * obstacles + 4 * corners + (0 if task.observation.has_lidar else 8 * pairs)
    per_env = 100 + 40 * obstacles + 10 * phantoms + 16 * corners * (1 + obstacles)
    if task.has_routes:
        per_agent += 10 * ROUTE_POINTS + (3 * scan if task.map else 0)
    if eager:
        per_agent += 20 * scan if task.map else 0
        per_agent, per_env = per_agent + 20 * pairs + 32 * obstacles + 12 * corners, 3 * per_env
    return 4 * num_envs * (per_env + agents * per_agent)


def check_memory(needed: float, what: str, advice: str) -> None:
    if needed > MAX_BATCH_BYTES:
        limit = MAX_BATCH_BYTES >> 30
        raise InputError(f"{what} would need about {needed / 2**30:,.0f} GiB, and the limit is {limit} GiB. {advice}")
