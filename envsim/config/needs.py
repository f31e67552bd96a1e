"""Which settings of a task depend on which."""

from typing import Any

from envsim.config.layers import Need
from envsim.config.task import GENERATED

DISPLACES: dict[str, dict[str, Any]] = {
    "agents.capacity": {"agents.capacities": []},
    "payload.mass": {"payload.density": None},
    "obstacles.count": {"obstacles.map": []},
    **{f"{body}.{axis}": {f"{body}.distance": None} for body in ("agents", "goal") for axis in "xy"},
}
"""Two ways to say one thing. Giving the first switches off the second, if that was only inherited."""

_DIFFERENTIAL = Need("agents.drive differential", ("agents.drive",), lambda task: task.agents.drive == "differential")
_TWIST = Need("agents.drive twist", ("agents.drive",), lambda task: task.has_twist_drive)
_MAP = Need("a map", ("map",), lambda task: task.map)
_HEADING = Need("a goal.heading", ("goal.heading",), lambda task: task.goal.heading is not None)
_LIDAR = Need("an observation.kind with a lidar", ("observation.kind",), lambda task: task.observation.has_lidar)
_NEIGHBOURS = Need(
    "observation.kind neighbours", ("observation.kind",), lambda task: task.observation.kind == "neighbours"
)

NEEDS = {
    "arena": Need("no map beside it", ("map",), lambda task: not task.map),
    "map_seed": Need(f"map {GENERATED}", ("map",), lambda task: task.map == GENERATED),
    "agents.capacity": Need(
        "no agents.capacities beside it", ("agents.capacities",), lambda task: not task.agents.capacities
    ),
    "agents.turn_rate": Need(
        "agents.drive differential or twist", ("agents.drive",), lambda task: task.agents.drive != "holonomic"
    ),
    "agents.top_speed": _TWIST,
    "agents.acceleration": _TWIST,
    "agents.track": _TWIST.or_off,
    "agents.distance": _MAP.or_off,
    "agents.grip": _DIFFERENTIAL,
    "agents.failure_steps": Need(
        "an agents.failure_share above 0", ("agents.failure_share",), lambda task: task.agents.failure_share
    ),
    "payload.mass": Need("no payload.density beside it", ("payload.density",), lambda task: not task.payload.density),
    "goal.heading_tolerance": _HEADING,
    "goal.symmetry": _HEADING,
    "goal.distance": _MAP.or_off,
    "obstacles.size": Need("an obstacles.count above 0", ("obstacles.count",), lambda task: task.obstacles.count),
    "obstacles.sweep": Need("obstacles.moving above 0", ("obstacles.moving",), lambda task: task.obstacles.moving),
    "obstacles.speed": Need(
        "obstacles.moving above 0, or a sweep in obstacles.map",
        ("obstacles.moving", "obstacles.map"),
        lambda task: task.obstacles.any_moving,
    ),
    "lidar.rays": _LIDAR,
    "lidar.range": _LIDAR,
    "lidar.sees_agents": _LIDAR,
    "lidar.sees_walls": Need(
        "an observation.kind with a lidar and, to be false, no map",
        ("observation.kind", "map"),
        lambda task: task.observation.has_lidar if task.lidar.sees_walls else not task.map,
    ),
    "lidar.noise": _LIDAR.or_off,
    "lidar.dropout": _LIDAR.or_off,
    "lidar.resolution": _LIDAR.or_off,
    "lidar.min_range": _LIDAR.or_off,
    "lidar.mount": _TWIST.or_off,
    "lidar.field_of_view": _TWIST,
    "lidar.teammate_radius": Need(
        "a lidar with lidar.sees_agents",
        ("lidar.sees_agents", "observation.kind"),
        lambda task: task.observation.has_lidar and task.lidar.sees_agents,
    ).or_off,
    "lidar.rate": _LIDAR.or_off,
    "localisation.heading_error": _TWIST.or_off,
    "localisation.odometry_error": _TWIST.or_off,
    "localisation.pickup_error": Need(
        "agents.drive twist or a map", ("agents.drive", "map"), lambda task: task.has_routes
    ).or_off,
    "observation.neighbours": _NEIGHBOURS,
    "observation.sensing_radius": _NEIGHBOURS,
}
