"""How finely the solver must step to hold a task, and the tasks that it cannot hold."""

import math

from envsim.config.task import Task
from envsim.errors import InputError

MAX_SUBSTEPS = 400
MAX_BATCH_BYTES = 16 * 2**30
OVERLAP_AIM = 0.25  # of an agent's radius, between any two bodies


def top_speed_time(task: Task) -> float:
    """In s: a steady acceleration times this is the top speed.

    VMAS takes its drag once per step and integrates in two substeps, which gives this value.
    """
    return task.dt * (1 / task.drag - 1 / 4) if task.drag else math.inf


def force_gain(drag: float, count: int) -> float:
    """Scales forces so that drag spread over `count` substeps reaches that same top speed. 1 without drag."""
    return count * -math.expm1(math.log1p(-drag) / count) * (1 / drag - 1 / 4) if drag > 1e-9 else 1.0


def top_speed(task: Task) -> float:
    """Of an agent, in m/s. With little drag, the run-up across the arena is what bounds it."""
    acceleration = task.agents.strongest_force / task.agents.mass
    driven = min(acceleration * top_speed_time(task), math.sqrt(2 * acceleration * task.arena * math.sqrt(2)))
    return driven + (task.obstacles.speed if task.obstacles.any_moving else 0)


def substeps(task: Task) -> int:
    """Enough to keep overlaps near OVERLAP_AIM or under it, in a hard impact and in a tight jam."""
    agents, payload = task.agents, task.payload
    allowed = OVERLAP_AIM * _thinnest(task)

    # A body that cannot give way leaves about half of an impact's travel as overlap. Walls lie along the axes.
    impact = 2 * allowed / top_speed(task) * (2**0.5 if agents.force_limit == "per_axis" else 1)
    if payload.turns:  # a corner can swing faster than the agent that pushes it
        impact = min(impact, 1.4 * allowed / top_speed(task))

    # A steady force F sinks a contact by F h^2 / m, with m the share of mass that the contact acts on. These are
    # the worst F / m in a cornered crowd, in units of one agent's, with factors fitted to the jams in the tests.
    on_agents = agents.count * min(0.7 * agents.count, 14)
    if not task.contact_friction:  # then a crowd presses like a fluid, by its depth
        on_agents = min(on_agents, 27 * math.sqrt(agents.count))
    on_payload = agents.count * (1 + (18 if payload.turns else 3) * agents.mass / payload.lightest)
    softness = max(on_agents, on_payload)
    jam = math.sqrt(allowed * agents.mass / (agents.strongest_force * softness))
    # The same crowd arriving at speed, which is worse than its steady force where drag is slight.
    stampede = allowed / (0.15 * top_speed(task) * math.sqrt(softness))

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
    return min([task.agents.radius, *sizes])


def check_memory(task: Task, num_envs: int) -> None:
    """Refuses a batch whose scans and pair tables alone would pass MAX_BATCH_BYTES."""
    agents = task.agents.count
    needed = 4 * num_envs * agents * (4 * task.lidar.rays + agents)
    if needed > MAX_BATCH_BYTES:
        raise InputError(
            f"{num_envs:,} envs of {agents} agents need over {needed / 2**30:,.0f} GiB, "
            f"and the limit is {MAX_BATCH_BYTES / 2**30:.0f} GiB. Use fewer envs."
        )
