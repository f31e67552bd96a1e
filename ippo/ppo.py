"""The PPO learner: one update from one rollout."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from envsim.compiling import Compiled, Mode
from envsim.draws import Draws
from ippo import gae
from ippo.losses import Batch, Diagnostics, ppo_loss
from ippo.networks import ActorCritic
from ippo.rollout import Rollout
from ippo.settings import PPO

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-6, "weight_decay": 0, "fused": True}
ADAM |= {"amsgrad": False, "maximize": False}


@dataclass(frozen=True)
class Objective:
    """What the compiled gradient depends on. The networks' architecture counts; their weights are an argument."""

    model: ActorCritic
    clip: float
    value_weight: float
    entropy_weight: float
    max_grad_norm: float


def gradient(objective: Objective, weights: Tensor, rows: Tensor, *batch: Tensor) -> tuple[Tensor, Tensor]:
    """The clipped gradient of the loss on some rows of a Batch, as one vector like `weights`, and Diagnostics."""
    minibatch = Batch(*(column[rows] for column in batch))
    with torch.enable_grad():
        named = {name: part.detach().requires_grad_() for name, part in _split(weights, objective.model).items()}
        mean, log_std, values = torch.func.functional_call(objective.model, named, (minibatch.inputs,))
        factors = objective.clip, objective.value_weight, objective.entropy_weight
        loss, diagnostics = ppo_loss(minibatch, mean, log_std, values, *factors)
        slope = torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(named.values()))])
    return slope * (objective.max_grad_norm / (slope.norm() + 1e-6)).clamp(max=1), torch.stack(diagnostics).detach()


def _split(weights: Tensor, model: ActorCritic) -> dict[str, Tensor]:
    named = dict(model.named_parameters())
    parts = weights.split([parameter.numel() for parameter in named.values()])
    return {name: part.view(named[name].shape) for name, part in zip(named, parts, strict=True)}


class PPOLearner:
    """All weights are views of one vector, so that Adam, and any exchange of gradients, is a single operation."""

    def __init__(self, model: ActorCritic, settings: PPO, draws: Draws, compile: Mode) -> None:
        self._model, self._settings, self._draws = model, settings, draws
        self._weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
        for name, part in _split(self._weights, model).items():
            model.get_parameter(name).data = part
        self._moments = self._weights.new_zeros(2, len(self._weights))
        self._updates = self._weights.new_zeros(())
        weights = settings.value_coefficient, settings.entropy_coefficient
        objective = Objective(model, settings.clip, *weights, settings.max_grad_norm)
        self.gradient = Compiled(gradient, objective, compile)

    @torch.no_grad()
    def update(self, rollout: Rollout, progress: float) -> dict[str, Tensor]:
        """Learns from a rollout taken at `progress`, 0 to 1, through the run. Returns scalars to log."""
        settings = self._settings
        batch, explained_variance = self.prepare(rollout)
        rate = settings.learning_rate * (1 - progress if settings.anneal else 1)
        diagnostics = []
        for _ in range(settings.epochs):
            order = self._draws.permutation(settings.frames)
            # A last minibatch that would be short is filled from the first, so that every row is used.
            order = torch.cat([order, order[: -settings.frames % settings.minibatch]])
            for rows in order.view(-1, settings.minibatch):
                slope, measured = self.gradient(self._weights, rows, *batch)
                self._descend(slope, rate)
                diagnostics.append(measured)
        means = dict(zip(Diagnostics._fields, torch.stack(diagnostics).mean(0), strict=True))
        return means | {"explained_variance": explained_variance, "weight_norm": self._weights.norm()}

    @torch.no_grad()
    def prepare(self, rollout: Rollout) -> tuple[Batch, Tensor]:
        """The rollout as rows with advantages, and the share of the returns' variance that the critic explains."""
        settings, critic = self._settings, self._model.critic
        values = torch.stack([critic(inputs) for inputs in rollout.inputs])  # a step at a time stays in the cache
        at_timeout = critic(rollout.timeout_inputs)[rollout.window]
        next_values, values = torch.where(rollout.truncated[..., None], at_timeout, values[1:]), values[:-1]
        rewards, endings = rollout.rewards * settings.reward_scale, (rollout.terminated, rollout.truncated)
        advantages = gae.advantages(rewards, values, next_values, *endings, settings.gamma, settings.gae_lambda)
        returns, spread = advantages + values, advantages.std(correction=0)
        normalised = (advantages - advantages.mean()) / (spread + 1e-8)
        columns = rollout.inputs[:-1], rollout.actions, rollout.log_probs, normalised, returns
        explained = 1 - spread.square() / (returns.var(correction=0) + 1e-12)
        return Batch(*(column.flatten(0, 1).contiguous() for column in columns)), explained

    def example_arguments(self, dtype: torch.dtype) -> tuple[Tensor, ...]:
        actor, new = self._model.actor, self._weights.new_empty
        team = self._settings.frames, actor.task.agents.count
        batch = Batch(new(*team, actor.features.size, dtype=dtype), new(*team, 2), new(team), new(team), new(team))
        return self._weights, torch.arange(self._settings.minibatch, device=self._weights.device), *batch

    def _descend(self, slope: Tensor, rate: float) -> None:
        # The functional form, because the Adam class imports the whole compiler, which takes over a second.
        state: Any = [self._weights], [slope], [self._moments[0]], [self._moments[1]], [], [self._updates]
        adam(*state, lr=rate, **ADAM)

    def state_dict(self) -> dict[str, Any]:
        return {"model": self._model.state_dict(), "moments": self._moments, "updates": self._updates}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._model.load_state_dict(saved["model"])
        self._moments.copy_(saved["moments"])
        self._updates.copy_(saved["updates"])
