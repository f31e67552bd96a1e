"""The privileged observation: the true state as inputs of a critic. No actor ever reads it."""

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.geometry.vec import Vec
from envsim.state import State
from ippo.models.actor import with_teammates
from ippo.models.bodies import TYPICAL_SPEED, located
from ippo.settings import Network


def privileged_size(task: Task, network: Network) -> int:
    return 5 * task.agents.count + 2 * task.obstacles.total + 9 if network.critic == "state" else 0


def privileged_observation(state: State) -> Tensor:
    """[envs, agents, size], seen from the payload as it faces the goal, with each agent itself listed first."""
    agents, payload, properties = state.agents, state.payloads, state.payload_properties
    to_goal = state.goals.position - payload.position
    axis = to_goal.unit()
    place = located((agents.position - payload.position).inverse_rotate(axis))[0]
    velocity = agents.velocity.inverse_rotate(axis) * (1 / TYPICAL_SPEED)
    team = torch.stack([*place, *velocity, state.agent_properties.capacity], -1)
    rows = [to_goal.length(), payload.spin, properties.mass.log(), properties.mass * properties.friction]
    rows += [state.payload_radii.bounding, *(payload.velocity * (1 / TYPICAL_SPEED)).inverse_rotate(axis)]
    rows += Vec.at_angle(payload.angle).inverse_rotate(axis)
    if "obstacles" in state:
        rows += (state.obstacles.position(state.episode.steps) - payload.position).inverse_rotate(axis)
    return torch.cat([with_teammates(team.transpose(0, 1)), torch.cat(rows).T[:, None].expand(-1, len(team), -1)], -1)
