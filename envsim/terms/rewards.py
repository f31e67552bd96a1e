"""The paper's reward. To add a term, write one function here: its setting, its curve and its tally follow.

The settings are made from this table, so this file imports no torch, and `popt --help` stays quick.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from envsim import registry

if TYPE_CHECKING:
    from torch import Tensor

    from envsim.state import State
    from envsim.terms.transition import Transition


class RewardTerm(NamedTuple):
    function: Callable[[Transition], Tensor]  # gives [envs] for the whole team, or [agents, envs]
    weight: float  # by default
    meaning: str
    may_compile: bool


REWARDS: dict[str, RewardTerm] = {}


def reward[F: Callable](weight: float = 0.0, compile: bool = True) -> Callable[[F], F]:
    """Registers a function under its name. Its docstring is the help for its weight."""

    def register(function: F) -> F:
        registry.add_term(REWARDS, "reward", RewardTerm(function, weight, inspect.getdoc(function) or "", compile))
        return function

    return register


@reward(weight=100.0)
def delivery(step: Transition) -> Tensor:
    """Paid to every agent on delivery. 0 switches a term off."""
    return step.after.episode.success


@reward(weight=50.0)
def goal_shaping(step: Transition) -> Tensor:
    """Per metre of the payload's progress to the goal, which on a map is along its route."""

    def way_to_go(state: State) -> Tensor:
        distance = step.way_to_goal(state)
        if step.world.config.goal_has_heading:  # add the way that the farthest corner has yet to turn
            distance = distance + state.payload_radii.bounding * step.heading_error(state)
        return distance.sum(0)

    return way_to_go(step.before) - way_to_go(step.after)


@reward(weight=20.0)
def package_shaping(step: Transition) -> Tensor:
    """Per metre of the agent's own progress to the payload."""

    def distance(state: State) -> Tensor:
        return (state.agents.position - state.payloads.position[:, None]).length().amin(0)

    return distance(step.before) - distance(step.after)


@reward(weight=0.1)
def energy(step: Transition) -> Tensor:
    """Penalty per unit of the team's summed effort. An agent's effort per 0.1 s is its action's length over sqrt(2)."""
    return -step.effort.sum(0)
