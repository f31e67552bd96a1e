"""From a policy's action to a command for the drive: limits, delay, batteries, failures and steering."""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.parts import Pending, Wheels
from envsim.physics.wheels import wheel_speeds
from envsim.state import State
from envsim.world import World


class Actuation(NamedTuple):
    state: State  # with the drives moved on, and the bodies where they were
    command: Vec  # [agents, envs]: a force in N or, for a twist drive, m/s of its left and right wheels
    effort: Tensor  # [agents, envs]


def actuate(world: World, state: State, actions: Vec) -> Actuation:
    """`actions` are [agents, envs]."""
    params, action = world.params, clip_action(actions, world.config.clips_length)
    if "pending" in state:
        queue = Vec(*(torch.cat([old, new[None]]) for old, new in zip(state.pending.actions, action, strict=True)))
        action = _delayed(queue, state.latency.steps) if "latency" in state else queue[0]
        state = state.replace(pending=Pending(queue[1:]))
    effort = action.length() * params.effort
    if "power" in state:
        # The last drop of charge pays for only part of a step.
        power = state.power
        paid = torch.where(state.alive.T, torch.minimum(effort, power.charge * power.battery), 0.0)
        charge = torch.where(state.alive.T, (power.charge - effort / power.battery).relu(), power.charge)
        action, effort = action * (paid / effort.clamp(min=1e-12)), paid
        state = state.replace(power=power._replace(charge=charge))
    if "motors" in state:
        return Actuation(state, wheel_speeds(action, state.drive_properties), effort)
    if "wheels" in state:
        state = state.replace(wheels=Wheels(_steer(state.wheels.heading, action, params.turn)))
        forward = Vec.at_angle(state.wheels.heading)
        action = forward * action.dot(forward)
    return Actuation(state, action * state.agent_properties.capacity, effort)


def clip_action(action: Vec, by_length: bool) -> Vec:
    if not by_length:
        return Vec(action.x.clamp(-1, 1), action.y.clamp(-1, 1))
    action = action * (1 / torch.maximum(action.x.abs(), action.y.abs()).clamp(min=1))  # keeps the square finite
    return action * (1 / action.length().clamp(min=1))


def _delayed(queue: Vec, steps: Tensor) -> Vec:
    """Between the two actions, of a queue that ends with the newest, that are about `steps` old."""
    age = torch.arange(len(queue.x) - 1, -1, -1, device=steps.device)[:, None, None]
    return (queue * (1 - (age - steps).abs()).relu()).sum(0)


def _steer(heading: Tensor, wanted: Vec, most: Tensor) -> Tensor:
    """The low-level controller: lines the wheels up with the force, forwards or in reverse, whichever is nearer."""
    local = wanted.inverse_rotate(Vec.at_angle(heading))
    error = torch.atan2(torch.where(local.x < 0, -local.y, local.y), local.x.abs())
    return heading + error.clamp(-most, most)
