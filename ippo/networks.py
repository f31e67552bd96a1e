"""The actor that all agents share, and the critic."""

import itertools
import math

import torch
from torch import Tensor, nn

from envsim.errors import InputError
from envsim.observations import observation_size
from envsim.robots import limited
from envsim.task import Task
from envsim.vec import Vec
from ippo.features import Features
from ippo.settings import Network


class MLP(nn.Module):
    """Computes in the dtype of its input, so one set of fp32 weights serves bf16 training and fp32 use."""

    def __init__(self, inputs: int, outputs: int, network: Network) -> None:
        super().__init__()
        shapes = list(itertools.pairwise([inputs, *network.hidden, outputs]))
        self.weights = nn.ParameterList(torch.zeros(fan_out, fan_in) for fan_in, fan_out in shapes)
        self.biases = nn.ParameterList(torch.zeros(fan_out) for _, fan_out in shapes)
        self._activation = getattr(torch, network.activation)

    def extra_repr(self) -> str:
        return self._activation.__name__

    def initialise(self, generator: torch.Generator) -> None:
        """Outputs start near zero. A critic's random values would swamp the first rewards and steer the actor."""
        for weight in self.weights:
            nn.init.orthogonal_(weight, 0.01 if weight is self.weights[-1] else math.sqrt(2), generator)

    def forward(self, values: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = self._activation(values) if depth else values
            values = nn.functional.linear(values, weight.to(values.dtype), bias.to(values.dtype))
        return values.float()


class Actor(nn.Module):
    """A Gaussian policy that reads one agent's observation and nothing else."""

    def __init__(self, task: Task, network: Network) -> None:
        super().__init__()
        self.task, self.network, self.features = task, network, Features(task, network)
        self.observation_size = observation_size(task)
        self.mean = MLP(self.features.size, 2, network)
        self.log_std = nn.Parameter(torch.full((2,), math.log(network.initial_std)))

    def forward(self, obs: Tensor, noise: Tensor | None = None) -> Tensor:
        """Raw observations [..., features] to actions [..., 2] in [-1, 1]: the mean, unless given standard noise."""
        obs = torch.as_tensor(obs, dtype=torch.float32, device=self.log_std.device)
        if obs.shape[-1:] != (self.observation_size,):
            raise InputError(
                f"this policy reads {self.observation_size} numbers per agent, not shape {list(obs.shape)}"
            )
        inputs, axis = self.features(obs)
        action = self.mean(inputs)
        return self.in_world(action if noise is None else action + self.log_std.exp() * noise, axis)

    def extra_repr(self) -> str:
        return f"{self.features}, {self.task.agents.force_limit}"

    def in_world(self, action: Tensor, axis: Vec) -> Tensor:
        by_length = self.task.agents.force_limit == "length"
        return limited(by_length, Vec(*action.unbind(-1)).turned(axis)).stack(-1)


class Critic(nn.Module):
    """Inputs [..., agents, size] to each agent's value [..., agents]."""

    def __init__(self, size: int, agents: int, network: Network) -> None:
        super().__init__()
        self._seen_together = agents if network.critic == "central" else 1
        self.value = MLP(size * self._seen_together, self._seen_together, network)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.value(inputs.reshape(-1, inputs.shape[-1] * self._seen_together)).view(inputs.shape[:-1])


class ActorCritic(nn.Module):
    def __init__(self, task: Task, network: Network, generator: torch.Generator) -> None:
        super().__init__()
        self.actor = Actor(task, network)
        self.critic = Critic(self.actor.features.size, task.agents.count, network)
        self.actor.mean.initialise(generator)
        self.critic.value.initialise(generator)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The actions' mean and log standard deviation, and the values."""
        return self.actor.mean(inputs), self.actor.log_std, self.critic(inputs)
