"""The privileged observation: the true state as inputs of a critic. No actor ever reads it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.state import State
from ippo.models.bodies import TYPICAL_SPEED, located
from ippo.models.tracking import SIGHTING
from ippo.settings import Recipe

READ_PARTS = "agents", "agent_properties", "payloads", "payload_properties", "goals", "obstacles", "episode"


def privileged_size(recipe: Recipe) -> int:
    """A robot's sighting of the payload, which its detector learns from, and then the state."""
    return (SIGHTING if recipe.task.has_twist_drive else 0) + state_size(recipe)


def state_size(recipe: Recipe) -> int:
    return 5 * recipe.task.agents.count + 2 * recipe.task.obstacles.total + 9 if recipe.critic == "state" else 0


def privileged_observation(states: Sequence[State]) -> Tensor:
    """[states, envs, agents, size], seen from the payload as it faces the goal, with each agent itself listed first."""
    state = State.joined(states, only=READ_PARTS)
    agents, payload, properties = state.agents, state.payloads, state.payload_properties
    to_goal = state.goals.position - payload.position
    axis = to_goal.unit()
    place = located((agents.position - payload.position).inverse_rotate(axis))[0]
    velocity = agents.velocity.inverse_rotate(axis) * (1 / TYPICAL_SPEED)
    team = torch.stack([*place, *velocity, state.agent_properties.capacity], 1)  # [agents, 5, envs]
    rows = [to_goal.length(), payload.spin, properties.mass.log(), properties.mass * properties.friction]
    rows += [state.payload_radii.bounding, *(payload.velocity * (1 / TYPICAL_SPEED)).inverse_rotate(axis)]
    rows += Vec.at_angle(payload.angle).inverse_rotate(axis)
    if "obstacles" in state:
        rows += (state.obstacles.position(state.episode.steps) - payload.position).inverse_rotate(axis)
    blocks = [*(team.roll(-ahead, 0) for ahead in range(len(team))), torch.cat(rows).expand(len(team), -1, -1)]
    return torch.cat(blocks, 1).permute(2, 0, 1).unflatten(0, (len(states), -1))
