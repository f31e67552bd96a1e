"""The ways in which an episode ends, other than by running out of time."""

import inspect
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from envsim import registry
from envsim.parts import RigidMotion
from envsim.terms.transition import Transition

# A pose counts only at rest, or a team could spin the payload through the window.
REST_SPEED, REST_SPIN, REST_TIME = 0.01, math.radians(3), 0.5  # m/s, rad/s, s

Condition = Callable[[Transition], Tensor]


class TerminationTerm(NamedTuple):
    function: Condition  # gives [envs]
    is_success: bool
    meaning: str
    may_compile: bool


TERMINATIONS: dict[str, TerminationTerm] = {}


def termination(is_success: bool = False, compile: bool = True) -> Callable[[Condition], Condition]:
    """Registers a function under its name. An episode that it ends counts as delivered if it `is_success`."""

    def register(function: Condition) -> Condition:
        term = TerminationTerm(function, is_success, inspect.getdoc(function) or "", compile)
        registry.add_term(TERMINATIONS, "termination", term)
        return function

    return register


@termination(is_success=True)
def delivered(step: Transition) -> Tensor:
    if step.world.config.goal_has_heading:
        return step.after.episode.at_rest > REST_TIME - 1e-4
    return _gap_to_goal(step).amax(0) <= 0


def time_at_rest(step: Transition) -> Tensor:
    """[envs] in s: `Episode.at_rest` after this step."""
    params = step.world.params
    in_pose = (_gap_to_goal(step) <= 0) & (step.heading_error(step.after) <= params.heading_tolerance)
    holds = in_pose & _is_still(step.before.payloads) & _is_still(step.after.payloads)
    return torch.where(holds.all(0), step.before.episode.at_rest + params.dt, 0.0)


def _is_still(payloads: RigidMotion) -> Tensor:
    return (payloads.velocity.length() < REST_SPEED) & (payloads.spin.abs() < REST_SPIN)


def _gap_to_goal(step: Transition) -> Tensor:
    """[payloads, envs] in m, from the goal's disc."""
    state = step.after
    if step.world.config.delivered_by_touch:
        bodies = state.payload_bodies()
        distance = bodies.shape.nearest((state.goals.position - bodies.position).inverse_rotate(bodies.axis))[0].amin(0)
    else:
        distance = (state.payloads.position - state.goals.position).length()
    return distance - step.world.params.goal_radius
