"""The bounds of an observation, as a Gymnasium space. It needs the `pettingzoo` extra."""

import math

import numpy as np
from gymnasium.spaces import Box

from envsim.config.limits import top_speed
from envsim.env import Env
from envsim.sensors.lidar import HIT_CLASSES
from envsim.terms.observations import observation_layout

HEADROOM = 2.0  # for the speed that overlapping bodies gain as they are pushed apart
WORST_ERROR = 10  # standard deviations
LEAST_GYRATION = 0.1  # a payload's radius of gyration over its size; a thin rod has 0.29

Bounds = tuple[float, float]
ANY_NUMBER: Bounds = float(np.finfo(np.float32).min), float(np.finfo(np.float32).max)


def observation_space(env: Env) -> Box:
    """Of one agent. A user's own observation may be any finite number."""
    known, bounds = _field_bounds(env), np.empty((env.observation_size, 2), np.float32)
    for name, place in observation_layout(env.task).items():
        bounds[place] = np.resize(known.get(name, [ANY_NUMBER]), bounds[place].shape)
    return Box(bounds[:, 0], bounds[:, 1])


def _field_bounds(env: Env) -> dict[str, list[Bounds]]:
    """For the numbers of each field in turn. A list is repeated or cut to the width of its field."""
    task, payload, side = env.task, env.task.payload, float(np.max(env.arena))
    # A contact can hand one body the kinetic energy of the whole team.
    speed = HEADROOM * math.sqrt(env.num_agents) * top_speed(task)
    smallest_payload = min(payload.size_range(outline)[0] for outline in payload.outlines)
    largest_body = max([side, *(max(fixed.box or [fixed.disc or 0]) for fixed in task.obstacles.map)])

    believed = side / 2 + WORST_ERROR * task.localisation.position_error[1] + task.localisation.pickup_error[1]
    position, offset, velocity, unit = (_either_way(limit) for limit in (believed, side, speed, 1))
    nearby = _either_way(task.observation.sensing_radius)
    spin = _either_way(speed / (LEAST_GYRATION * smallest_payload))
    kind = 0, len(HIT_CLASSES) - 1
    return {
        "goal": [position],
        "position": [position],
        "velocity": [velocity],
        "pose": [position, position, _either_way(math.pi + 1e-6)],
        "scan_pose": [position, position, _either_way(math.pi + 1e-6)],
        "route": [position],
        "approach": [position],
        "ranges": [(0, task.lidar.range)],
        "neighbours": [nearby, nearby, velocity, velocity, (0, largest_body), kind],
        "package": [offset, offset, offset, offset, velocity, velocity, unit, unit, spin],
        "teammates": [position, position, velocity, velocity],
        "ray_classes": [kind],
        "charge": [(0, 1)],
        "goal_heading": [unit],
    }


def _either_way(limit: float) -> Bounds:
    return -limit, limit
