"""Which settings of a task depend on which."""

from typing import Any

from envsim.config.layers import Need

DISPLACES: dict[str, dict[str, Any]] = {
    "agents.capacity": {"agents.capacities": []},
    "payload.mass": {"payload.density": None},
    "obstacles.count": {"obstacles.map": []},
}
"""Two ways to say one thing. Giving the first switches off the second, if that was only inherited."""

_DIFFERENTIAL = Need("agents.drive differential", ("agents.drive",), lambda task: task.agents.drive == "differential")
_HEADING = Need("a goal.heading", ("goal.heading",), lambda task: task.goal.heading is not None)
_LIDAR = Need("an observation.kind with a lidar", ("observation.kind",), lambda task: task.observation.has_lidar)
_NEIGHBOURS = Need(
    "observation.kind neighbours", ("observation.kind",), lambda task: task.observation.kind == "neighbours"
)

NEEDS = {
    "agents.capacity": Need(
        "no agents.capacities beside it", ("agents.capacities",), lambda task: not task.agents.capacities
    ),
    "agents.turn_rate": _DIFFERENTIAL,
    "agents.grip": _DIFFERENTIAL,
    "agents.failure_steps": Need(
        "an agents.failure_share above 0", ("agents.failure_share",), lambda task: task.agents.failure_share
    ),
    "payload.mass": Need("no payload.density beside it", ("payload.density",), lambda task: not task.payload.density),
    "goal.heading_tolerance": _HEADING,
    "goal.symmetry": _HEADING,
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
    "lidar.sees_walls": _LIDAR.or_off,
    "lidar.noise": _LIDAR.or_off,
    "lidar.dropout": _LIDAR.or_off,
    "lidar.resolution": _LIDAR.or_off,
    "observation.neighbours": _NEIGHBOURS,
    "observation.sensing_radius": _NEIGHBOURS,
}
