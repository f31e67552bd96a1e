"""The true state as inputs of a critic. No actor ever reads these."""

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.geometry.vec import Vec
from envsim.state import Load, Motion, Paths, RigidMotion, State
from ippo.models.actor import with_teammates
from ippo.models.bodies import TYPICAL_SPEED, located


def truth_size(task: Task) -> int:
    return 5 * task.agents.count + 2 * task.obstacles.total + 9


def truth(state: State) -> Tensor:
    """[envs, agents, truth_size], seen from the payload as it faces the goal, with each agent itself listed first."""
    agents, payload, load = Motion.unpack(state.agents), RigidMotion.unpack(state.payload), Load(*state.load)
    to_goal = Vec(*state.goal[:2]) - payload.pos
    axis = to_goal.unit()
    place, velocity = located((agents.pos - payload.pos).seen_from(axis))[0], agents.vel.seen_from(axis)
    team = torch.stack([place.x, place.y, velocity.x / TYPICAL_SPEED, velocity.y / TYPICAL_SPEED, state.capacity], -1)
    vectors = payload.vel * (1 / TYPICAL_SPEED), Vec.at_angle(payload.angle)
    obstacles = (Paths(*state.obstacle_paths).centre(state.steps) - payload.pos).seen_from(axis)
    scalars = torch.stack([to_goal.length(), payload.spin, load.mass.log(), load.friction, load.reach])
    scene = torch.cat([scalars, *(vector.seen_from(axis).stack() for vector in vectors), obstacles.x, obstacles.y]).T
    return torch.cat([with_teammates(team.transpose(0, 1)), scene[:, None].expand(-1, len(team), -1)], -1)
