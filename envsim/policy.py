"""The interface that networks, scripted pushers and wrappers share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal

import torch
from torch import Tensor

from envsim.env import Env

Group = Literal["sensors", "state"]
"""`sensors` is the observations, [envs, agents, features]. `state` is the true State, for privileged policies."""


class Policy(ABC):
    reads: tuple[Group, ...] = ("sensors",)
    """It is given these groups and no others."""

    needs: Mapping[str, Any] = MappingProxyType({})
    """Settings of the task that fit the sensors that it reads."""

    def start(self, env: Env) -> Tensor:
        """Called before an episode in every env. Returns the blank memory, [envs, agents, size]."""
        return torch.zeros(env.num_envs, env.num_agents, 0, device=env.device)

    @abstractmethod
    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [envs, agents, 2], and the new memory."""
