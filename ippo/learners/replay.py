"""What the learners that use a replay buffer have in common."""

import copy
import math
from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from ippo.data.replay import ReplayBuffer
from ippo.data.rollouts import Rollout
from ippo.learners.learner import Learner, Setup
from ippo.learners.losses import td_target
from ippo.learners.optimiser import flatten


class ReplayLearner(Learner):
    """Explores with noise that falls over its stage, and learns from rows drawn from the buffer."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.buffer = ReplayBuffer(setup.recipe.replay.rollouts)

    @abstractmethod
    def kept(self, rollout: Rollout) -> tuple[Tensor, ...]:
        """The columns to keep, each [steps, envs, ...], with the inputs first."""

    def absorb(self, rollout: Rollout, progress: float) -> dict[str, Tensor]:
        self.buffer.add(*map(self.as_rows, self.kept(rollout)))
        self._dtype = rollout.inputs.dtype
        first, last = self.setup.recipe.network.initial_std, self.setup.recipe.replay.final_std
        self.setup.actor.log_std.fill_(math.log(first + (last - first) * progress))
        return {}

    def batch(self) -> tuple[Tensor, ...]:
        inputs, *rest = self.buffer.sample(self.setup.rows, self.setup.rng)
        return inputs.to(self._dtype), *rest  # a resumed run may have moved to a processor with other matmuls

    def experience(self) -> dict[str, Any]:
        return self.buffer.state_dict()

    def load_experience(self, saved: dict[str, Any]) -> None:
        self.buffer.load_state_dict(saved, self.setup.rng.device)


class OffPolicyLearner(ReplayLearner):
    """Batches are inputs, actions and one-step targets. Those come from target networks."""

    columns = (2,), ()

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.target = copy.deepcopy(self.objective)
        self._target_weights = flatten(self.target, len(self.optimiser.weights))

    @abstractmethod
    def next_values(self, inputs: Tensor) -> Tensor:
        """[rows, agents]: what the target networks expect from here on."""

    def kept(self, rollout: Rollout) -> tuple[Tensor, ...]:
        following = rollout.following(rollout.inputs, rollout.timeout_inputs)
        return rollout.inputs[:-1], rollout.actions, self.rewards(rollout), following, rollout.terminated

    def batch(self) -> tuple[Tensor, ...]:
        self._target_weights.lerp_(self.optimiser.weights, self.setup.recipe.replay.target_rate)
        inputs, actions, rewards, following, terminated = super().batch()
        parts = following.to(inputs.dtype).split(self.setup.minibatch)  # each stays in the cache
        next_values = torch.cat([self.next_values(part) for part in parts])
        return inputs, actions, td_target(rewards, next_values, terminated, self.settings.gamma)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"target_weights": self._target_weights}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self._target_weights.copy_(saved["target_weights"])
