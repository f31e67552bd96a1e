"""Delivery, and the paper's reward."""

import math

import torch
from torch import Tensor

from envsim.config.static import Dials, Rules
from envsim.geometry.vec import Vec
from envsim.state import Load, Motion, RigidMotion, State


def delivered(rules: Rules, dials: Dials, state: State) -> Tensor:
    """[envs]."""
    goal, payload = Vec(state.goal[0], state.goal[1]), RigidMotion.unpack(state.payload)
    if rules.delivered_by_touch:
        distance = rules.payload_outline(state.payload_shape, payload).nearest(goal[None])[0].amin(0)
    else:
        distance = (payload.pos - goal).length()
    arrived = distance <= dials.goal_radius
    return arrived & (_heading_error(rules, state) <= dials.heading_tolerance) if rules.goal_symmetry else arrived


def reward(
    rules: Rules, dials: Dials, before: State, after: State, arrived: Tensor, effort: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Each agent's reward [agents, envs], and the team's mean of each of REWARD_TERMS before its weight."""
    delivery, energy = arrived.float(), -effort.sum(0)
    goal_shaping = _to_goal(rules, before) - _to_goal(rules, after)
    package_shaping = _to_payload(before) - _to_payload(after)
    shared = dials.delivery_weight * delivery + dials.goal_shaping_weight * goal_shaping + dials.energy_weight * energy
    total = shared + dials.package_shaping_weight * package_shaping
    return total, [delivery, goal_shaping, package_shaping.mean(0), energy]


def _to_goal(rules: Rules, state: State) -> Tensor:
    """In m. A wrong heading counts as the way that the farthest corner has yet to go."""
    distance = (RigidMotion.unpack(state.payload).pos - Vec(state.goal[0], state.goal[1])).length()
    return distance + Load(*state.load).reach * _heading_error(rules, state) if rules.goal_symmetry else distance


def _to_payload(state: State) -> Tensor:
    return (Motion.unpack(state.agents).pos - RigidMotion.unpack(state.payload).pos).length()


def _heading_error(rules: Rules, state: State) -> Tensor:
    period = 2 * math.pi / rules.goal_symmetry
    error = state.payload_angle - state.goal[2]
    return (error - period * torch.round(error / period)).abs()
