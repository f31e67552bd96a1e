"""What training adds to some episodes, so that a policy learns to bear crowds and a poor lidar."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.geometry.vec import Vec
from envsim.parts import Phantoms
from envsim.rng import RNG
from envsim.scene.regions import Region
from envsim.scene.scenery import draw_point
from envsim.state import State

FAR = 1e3  # m
PHANTOM_SPREAD = 0.5  # m beyond the payload
PHANTOM_RADIUS = 0.02  # m. Larger ones are rarer, so that they cover no more floor and never wall the payload in
CROWDED = 0.25  # an exponent, with which an episode has four fifths of the phantoms on average
WITH_LIDAR_ERRORS = 0.75  # of the disturbed episodes. The others show what a crowd looks like to a good lidar


class Disturbances(NamedTuple):
    """Each is the most that an episode gets."""

    phantoms: int = 0
    lidar_noise: float = 0  # m
    lidar_dropout: float = 0
    share: float = 1  # of the episodes. The others play the task as it is

    @property
    def has_lidar_errors(self) -> bool:
        return self.lidar_noise > 0 or self.lidar_dropout > 0


UNDISTURBED = Disturbances()


def disturbed(rng: RNG, state: State, task: Task, start_region: Region, most: Disturbances) -> State:
    """Fresh layouts with their phantoms, and with any lidar errors that exceed the task's own."""
    is_chosen = rng.uniform(0, 1, state.num_envs) < most.share
    state = state.replace(phantoms=_draw_phantoms(rng, state, task, start_region, most.phantoms, is_chosen))
    if not most.has_lidar_errors:
        return state
    agents, has_errors = state.agent_properties, is_chosen & (rng.uniform(0, 1, state.num_envs) < WITH_LIDAR_ERRORS)
    errors = {}
    for name in "lidar_noise", "lidar_dropout":
        own = getattr(agents, name)
        errors[name] = torch.where(has_errors, own.maximum(rng.uniform(0, getattr(most, name), *own.shape)), own)
    return state.replace(agent_properties=agents._replace(**errors))


def _draw_phantoms(rng: RNG, state: State, task: Task, start_region: Region, count: int, is_chosen: Tensor) -> Phantoms:
    """Each chosen env gets from none to all of them; the others wait beyond any lidar's range.

    Some crowd the payload and move with it. Some stay where agents start, or a policy learns to chase crowds.
    """
    envs, radius = state.num_envs, task.agents.radius[1]
    if not count:  # a lone agent gets one far away, since the lidar needs some disc to look for
        far = rng.uniform(FAR, FAR, 1 if task.agents.count == 1 else 0, envs)
        return Phantoms(Vec(far, far), torch.zeros_like(far))
    shape, rarity = (count, envs), min(1.0, (PHANTOM_RADIUS / radius) ** 2)
    present = is_chosen & (rng.uniform(0, 1, *shape) < rarity * rng.uniform(0, 1, envs) ** CROWDED)
    follows = rng.uniform(0, 1, *shape) < rng.uniform(0, 1, envs)
    nearest = state.payload_radii.bounding[0] + radius - PHANTOM_RADIUS
    distance = nearest + PHANTOM_SPREAD * rng.uniform(0, 1, *shape) ** 2
    around = Vec.at_angle(rng.uniform(0, 2 * math.pi, *shape)) * distance
    place = Vec.where(follows, around, draw_point(rng, start_region, *shape))
    return Phantoms(Vec(torch.where(present, place.x, FAR), place.y), follows.float())
