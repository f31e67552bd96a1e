"""The one PPO. IPPO, MAPPO, independent and centralised learning differ only in how its networks are wired."""

import torch
from torch import Tensor, nn

from ippo.data.rollouts import Rollout
from ippo.learners import gae
from ippo.learners.learner import Learner, Objective, Setup
from ippo.learners.losses import Batch, Diagnostics, log_prob, ppo_loss
from ippo.models.actor import TeamNetwork
from ippo.models.privileged import privileged_size


class Critic(nn.Module):
    """Inputs [..., agents, size] to each agent's value [..., agents]."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        task, network = setup.recipe.task, setup.recipe.network
        inputs = setup.actor.input_size + privileged_size(setup.recipe)
        self.value = TeamNetwork(task, network, inputs, 1, central=network.critic == "central")

    def forward(self, inputs: Tensor) -> Tensor:
        return self.value(inputs)[..., 0]


class ClippedObjective(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, Critic(setup))
        self._settings, self._is_joint = setup.recipe.ppo, setup.recipe.network.actor == "central"

    def forward(self, *columns: Tensor) -> tuple[Tensor, Diagnostics]:
        batch, actor = Batch(*columns), self.actor
        mean = actor.mean(batch.inputs[..., : actor.input_size])
        ppo, values = self._settings, self.critic(batch.inputs)
        loss, diagnostics = ppo_loss(
            batch, mean, actor.log_std, values, ppo.clip, ppo.value_coefficient, ppo.entropy_coefficient, self._is_joint
        )
        return actor.with_perception_loss(loss, batch.inputs), diagnostics


class PPOLearner(Learner):
    family = "ppo"
    objective_class, logged, columns = ClippedObjective, Diagnostics._fields, ((2,), (), (), ())

    def absorb(self, rollout: Rollout, progress: float) -> dict[str, Tensor]:
        settings, critic, actor = self.settings, self.objective.critic, self.setup.actor
        values = torch.stack([critic(inputs) for inputs in rollout.inputs])  # a step at a time stays in the cache
        next_values, values = rollout.following(values, critic(rollout.timeout_inputs)), values[:-1]
        endings, discounts = (rollout.terminated, rollout.truncated), (settings.gamma, settings.gae_lambda)
        advantages = gae.advantages(self.rewards(rollout), values, next_values, *endings, *discounts)
        returns = advantages + values
        explained = 1 - advantages.var(correction=0) / (returns.var(correction=0) + 1e-12)
        if actor.network.actor == "central":
            advantages = advantages.mean(-1, keepdim=True).expand_as(returns)
        log_probs = log_prob(rollout.noise, torch.zeros_like(actor.log_std), actor.log_std)
        columns = rollout.inputs[:-1], rollout.actions, log_probs, self._normalised(advantages), returns
        self._batch = Batch(*map(self.as_rows, columns))
        return {"explained_variance": explained}

    def batch(self) -> Batch:
        return self._batch

    def frozen(self, progress: float) -> int:
        actor = sum(weights.numel() for weights in self.setup.actor.parameters()) // len(self.optimiser.weights)
        return actor if progress < self.settings.critic_warmup else 0

    def _normalised(self, advantages: Tensor) -> Tensor:
        """Over all processes. A robot that learns alone knows only its own."""
        over, everywhere = (0, 1) if len(self.optimiser.weights) > 1 else None, self.setup.processes.mean
        centred = advantages - everywhere(advantages.mean(over))
        return centred / (everywhere(centred.square().mean(over)).sqrt() + 1e-8)
