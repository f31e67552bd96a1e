"""The interface that networks, scripted pushers and wrappers share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.env import Env
from envsim.errors import InputError
from envsim.state import State

Group = Literal["sensors", "map", "state"]
"""`sensors` is the observations, [envs, agents, features]. `map` is the FloorPlan, which shows the walls and no body.
`state` is the true State, for privileged policies."""


class Policy(ABC):
    reads: tuple[Group, ...] = ("sensors",)
    """It is given these groups and no others."""

    needs: Mapping[str, Any] = MappingProxyType({})
    """Settings of the task that fit the sensors that it reads."""

    def check(self, task: Task) -> None:  # noqa: B027
        """Raises InputError for a task that it cannot play."""

    def start(self, env: Env) -> Tensor:
        """Called before an episode in every env. Returns the blank memory, [envs, agents, size]."""
        return torch.zeros(env.num_envs, env.num_agents, 0, device=env.device)

    def restart(self, env: Env, ended: Tensor, memory: Tensor) -> Tensor:
        """The memory to go on with, now that the envs where `ended`, [envs], is true have begun a new episode."""
        return torch.where(ended[:, None, None], self.start(env), memory)

    def given(self, obs: Tensor, state: State, env: Env | None = None) -> dict[Group, Any]:
        """The groups that it reads. Only the map takes the `env`."""
        if "map" in self.reads and env is None:
            raise InputError("this policy reads the map: call `policy.given(obs, state, env)`")
        groups = {"sensors": obs, "state": state, "map": env.floor_plan if env and "map" in self.reads else None}
        return {name: groups[name] for name in self.reads}

    @abstractmethod
    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [envs, agents, 2], and the new memory."""
