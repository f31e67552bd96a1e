"""The actor, and the network that actors and critics are built from."""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from envsim import registry
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.geometry.floor_plan import FloorPlan
from envsim.geometry.vec import Vec
from envsim.physics.drives import clip_action
from envsim.terms.observations import observation_size
from ippo.encoders import ENCODERS
from ippo.encoders.encoder import Inputs
from ippo.models import tracking
from ippo.models.features import Features
from ippo.models.layers import MLP, per_agent
from ippo.models.recurrent import GRU
from ippo.settings import Network

# Outputs start near zero. A critic's random values would swamp the first rewards and steer the actor.
OUTPUT_GAIN = 0.01


class TeamNetwork(MLP):
    """Inputs [..., agents, inputs] to each agent's outputs, in fp32. A `central` one reads all agents' inputs."""

    def __init__(self, task: Task, network: Network, inputs: int, outputs: int, central: bool = False) -> None:
        places = task.observation.neighbours if task.observation.kind == "neighbours" else 0
        encoder = registry.look_up("encoder", network.encoder, ENCODERS)(
            Inputs(inputs, feature_size(task, network), places), network
        )
        copies, together = separate_copies(task, network), task.agents.count if central else 1
        widths = [encoder.size * together, *network.hidden, outputs * (1 if copies else together)]
        super().__init__(widths, network.activation, OUTPUT_GAIN, copies)
        self.encoder, self._central, self._separate = encoder, central, bool(copies)

    def forward(self, values: Tensor) -> Tensor:
        codes = self.encoder(values)
        if not self._central:
            return super().forward(codes).float()
        if self._separate:
            return super().forward(with_teammates(codes)).float()
        return super().forward(codes.flatten(-2)).unflatten(-1, (codes.shape[-2], -1)).float()


def feature_size(task: Task, network: Network) -> int:
    """Of the inputs from one observation."""
    return tracking.INPUTS if task.has_twist_drive else Features(task, network).size


def separate_copies(task: Task, network: Network) -> int:
    """Of a network's weights, or 0 if the agents share them."""
    return task.agents.count if network.actor == "separate" else 0


def with_teammates(values: Tensor) -> Tensor:
    """[..., agents, size] to [..., agents, agents x size]: each agent's own, then the next agent's, and so on."""
    return torch.cat([values.roll(-shift, -2) for shift in range(values.shape[-2])], -1)


class Percept(NamedTuple):
    """What an actor makes of an observation, before it chooses."""

    inputs: Tensor  # [..., size]
    axis: Vec  # the x axis of their frame, in that of the actions
    memory: Tensor  # for the next step
    gaze: tracking.Gaze | None = None


class Actor(nn.Module):
    """The policy, with its preprocessing. Unless `network.reads_team`, an agent acts on its own observation alone."""

    def __init__(self, task: Task, network: Network) -> None:
        super().__init__()
        self.task, self.network, self.observation_size = task, network, observation_size(task)
        features = feature_size(task, network)
        self.gru = GRU(features, network.gru) if network.gru else None
        self.memory_size = network.gru or features * (network.history - 1)
        self.input_size = features + self.memory_size + bool(network.gru)
        outputs = network.forces + 1 if network.forces else 2
        self.mean = TeamNetwork(task, network, self.input_size, outputs, network.actor == "central")
        each = [task.agents.count] if network.actor == "separate" else []
        self.log_std = nn.Parameter(torch.full((*each, 2), math.log(network.initial_std)))

    @functools.cached_property
    def features(self) -> Features:
        return Features(self.task, self.network)

    def forward(self, obs: Tensor, noise: Tensor | None = None) -> Tensor:
        """Raw observations [..., features] to actions [..., 2] in [-1, 1]: the mean, unless given standard noise."""
        if self.memory_size:
            raise InputError("this policy has memory: call `actions, memory = policy.step(obs, memory)`")
        return self.step(obs, None, noise)[0]

    def step(
        self, obs: Tensor, memory: Tensor | None = None, noise: Tensor | None = None, plan: FloorPlan | None = None
    ) -> tuple[Tensor, Tensor]:
        """Actions, and the memory [..., memory_size] for the next call. An episode starts with None, or zeros."""
        obs = torch.as_tensor(obs, dtype=torch.float32, device=self.log_std.device).contiguous()
        self._check(obs)
        memory = obs.new_zeros(*obs.shape[:-1], self.memory_size) if memory is None else memory
        return self.act(self.perceive(obs, memory, plan), noise)

    def perceive(self, obs: Tensor, memory: Tensor, plan: FloorPlan | None) -> Percept:
        """The newest inputs come first, so the first of a history are the next memory."""
        newest, axis = self.features(obs)
        if self.gru:
            inputs = self.gru(newest, memory)
            return Percept(inputs, axis, self.gru.state_in(inputs))
        inputs = torch.cat([newest, memory], -1) if self.memory_size else newest
        return Percept(inputs, axis, inputs[..., : self.memory_size])

    def act(self, percept: Percept, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if noise is not None:
            noise = noise * (per_agent(self.log_std, noise.shape[-2]) if self.log_std.dim() > 1 else self.log_std).exp()
        action = self.choose(self.mean(percept.inputs), noise)
        return self.in_world(action, percept.axis), self.remember(percept)

    def remember(self, percept: Percept) -> Tensor:
        return percept.memory

    def with_perception_loss(self, loss: Tensor, inputs: Tensor) -> Tensor:
        """`inputs` are a rollout's."""
        return loss

    def choose(self, outputs: Tensor, noise: Tensor | None = None) -> Tensor:
        """The action, in the frame of the inputs. Noise moves a discrete choice to whichever force is then nearest."""
        if not self.network.forces:
            return outputs if noise is None else outputs + noise
        forces = self._forces(outputs.device)
        best = forces[outputs.argmax(-1)]
        return best if noise is None else forces[self.nearest_force(best + noise)]

    def nearest_force(self, action: Tensor) -> Tensor:
        return (action[..., None, :] - self._forces(action.device)).square().sum(-1).argmin(-1)

    def in_world(self, action: Tensor, axis: Vec) -> Tensor:
        by_length = self.task.agents.force_limit == "length"
        return clip_action(Vec(*action.unbind(-1)).rotate(axis), by_length).stack(-1)

    def _forces(self, device: torch.device) -> Tensor:
        """[forces + 1, 2]: rest, then full force in each direction."""
        index = torch.arange(self.network.forces + 1, device=device)
        full = 1.0 if self.task.agents.force_limit == "length" else math.sqrt(2)
        return (
            Vec.at_angle((index - 1) * (2 * math.pi / self.network.forces)) * torch.where(index > 0, full, 0.0)
        ).stack(-1)

    def _check(self, obs: Tensor) -> None:
        given, count = list(obs.shape), self.task.agents.count
        if given[-1:] != [self.observation_size]:
            raise InputError(f"this policy reads {self.observation_size} numbers per agent, not shape {given}")
        if self.network.reads_team and (obs.dim() < 2 or (self.network.actor == "central" and given[-2] != count)):
            team = count if self.network.actor == "central" else "agents"
            raise InputError(f"this policy reads a whole team, [..., {team}, {given[-1]}], not shape {given}")
