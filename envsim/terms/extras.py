"""A user's own reward term and observation. They run eagerly, after the compiled step."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.errors import InputError
from envsim.state import State


class Extras(NamedTuple):
    reward: Callable[[State, State], Tensor] | None = None
    """From the states before and after a step, to what is added to the reward, [envs, agents]."""
    observation: Callable[[State], Tensor] | None = None
    """From a state to what is appended to the observation, [envs, agents, task.observation.extra]."""

    def check(self, task: Task) -> None:
        if bool(task.observation.extra) != bool(self.observation):
            raise InputError("observation.extra and Extras(observation=...), from Python, each need the other")

    def observed(self, task: Task, obs: Tensor, state: State) -> Tensor:
        if self.observation is None:
            return obs
        own = _shaped("observation", self.observation(state), *obs.shape[:2], task.observation.extra)
        return torch.cat([obs, own], -1)

    def rewarded(self, reward: Tensor, before: State, after: State) -> Tensor:
        return reward if self.reward is None else reward + _shaped("reward", self.reward(before, after), *reward.shape)


NO_EXTRAS = Extras()


def _shaped(name: str, values: Tensor, *shape: int) -> Tensor:
    if values.shape != shape:
        raise InputError(f"the extra {name} must have shape {list(shape)}, not {list(values.shape)}")
    return values.float()
