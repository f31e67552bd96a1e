"""From a policy's action to a force on the floor: limits, delay, batteries, failures and the drive."""

import math

import torch
from torch import Tensor

from envsim.config.static import Dials, Rules
from envsim.geometry.vec import Vec
from envsim.state import Robots, State


def actuate(rules: Rules, dials: Dials, state: State, actions: Tensor) -> tuple[State, Vec, Tensor]:
    """For actions [envs, agents, 2]: the robots' new state, then each one's force in N and effort, [agents, envs]."""
    robots, pending = Robots(*state.robots), state.pending
    action = Vec(*limited(rules.clips_length, Vec(actions[..., 0].T, actions[..., 1].T)).stack())
    if len(pending):
        action, pending = Vec(*pending[0]) * dials.tick, torch.cat([pending[1:], action.stack()[None]])
    if rules.mortal:
        action = action * state.alive.T
    effort = action.length() / math.sqrt(2)
    if rules.mortal:
        # The last drop of charge pays for only part of a step.
        paid = torch.minimum(effort, robots.charge * robots.battery)
        charge = (robots.charge - effort / robots.battery).relu()
        action, effort, robots = action * (paid / effort.clamp(min=1e-12)), paid, robots._replace(charge=charge)
    if rules.differential:
        robots = robots._replace(heading=_steered(dials, robots.heading, action))
        forward = Vec.at_angle(robots.heading)
        action = forward * action.dot(forward)
    packed = torch.stack(robots) if rules.mortal or rules.differential else state.robots
    return state._replace(robots=packed, pending=pending), action * state.capacity, effort


def limited(by_length: bool, action: Vec) -> Vec:
    if not by_length:
        return Vec(action.x.clamp(-1, 1), action.y.clamp(-1, 1))
    action = action * (1 / torch.maximum(action.x.abs(), action.y.abs()).clamp(min=1))  # keeps the square finite
    return action * (1 / action.length().clamp(min=1))


def _steered(dials: Dials, heading: Tensor, wanted: Vec) -> Tensor:
    """The low-level controller: lines the wheels up with the force, forwards or in reverse, whichever is nearer."""
    local = wanted.seen_from(Vec.at_angle(heading))
    error = torch.atan2(torch.where(local.x < 0, -local.y, local.y), local.x.abs())
    return heading + error.clamp(-dials.turn, dials.turn)
