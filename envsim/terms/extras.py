"""A reward and an observation for one env, as plain functions of states with the env axis first."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from envsim.config.task import Task
from envsim.errors import InputError
from envsim.state import State
from envsim.terms.observations import Moment
from envsim.terms.own import OwnTerm
from envsim.terms.transition import Transition


class Extras(NamedTuple):
    reward: Callable[[State, State], Tensor] | None = None
    """From the states before and after a step, to what is added to the reward, [envs, agents]."""
    observation: Callable[[State], Tensor] | None = None
    """From a state to what is appended to the observation, [envs, agents, task.observation.extra]."""

    def terms(self, task: Task) -> tuple[OwnTerm, ...]:
        """Both are named `extra`. They run eagerly, so they may read Python's state."""
        width, terms = task.observation.extra, []
        if bool(width) != bool(self.observation):
            raise InputError("observation.extra and Extras(observation=...), from Python, each need the other")
        if self.reward:
            terms.append(OwnTerm("reward", "extra", functools.partial(_reward, self.reward), False, weight=1.0))
        if self.observation:
            read = functools.partial(_observation, self.observation, width)
            terms.append(OwnTerm("observation", "extra", read, False, width=width))
        return tuple(terms)


NO_EXTRAS = Extras()


def _reward(function: Callable[[State, State], Tensor], step: Transition) -> Tensor:
    return _shaped("reward", function(step.before, step.after), *step.effort.T.shape).T


def _observation(function: Callable[[State], Tensor], width: int, now: Moment) -> Tensor:
    return _shaped("observation", function(now.state), *now.state.agent_radius.shape, width).permute(1, 2, 0)


def _shaped(name: str, values: Tensor, *shape: int) -> Tensor:
    if values.shape != shape:
        raise InputError(f"the extra {name} must have shape {list(shape)}, not {list(values.shape)}")
    return values
