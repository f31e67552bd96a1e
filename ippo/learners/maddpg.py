"""MADDPG (Lowe et al., 2017): deterministic actors climb a critic that sees every agent's input and action."""

import torch
from torch import Tensor, nn

from ippo.learners.learner import Objective, Setup
from ippo.learners.losses import maddpg_loss
from ippo.learners.replay import OffPolicyLearner
from ippo.models.actor import OUTPUT_GAIN, separate_copies, with_teammates
from ippo.models.layers import MLP

LARGEST_ACTION = 1.5  # per axis of the actor's frame; the env clips anything beyond


class ActionCritic(nn.Module):
    """Each agent's value [rows, agents] of its `own` action, while its teammates take their `actions`."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        network, agents = setup.recipe.network, setup.recipe.task.agents.count
        widths = [agents * (setup.actor.input_size + 2), *network.hidden, 1]
        self.value = MLP(widths, network.activation, OUTPUT_GAIN, separate_copies(setup.recipe.task, network))

    def forward(self, inputs: Tensor, own: Tensor, actions: Tensor) -> Tensor:
        joint = torch.cat([own, with_teammates(actions)[..., 2:]], -1).clamp(-LARGEST_ACTION, LARGEST_ACTION)
        return self.value(torch.cat([with_teammates(inputs), joint.to(inputs.dtype)], -1))[..., 0].float()


class MADDPGObjective(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, ActionCritic(setup))

    def forward(self, inputs: Tensor, actions: Tensor, targets: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        own = self.actor.mean(inputs)
        held = {name: weights.detach() for name, weights in self.critic.named_parameters()}  # only the actor climbs
        own_values = torch.func.functional_call(self.critic, held, (inputs, own, actions))
        value_loss, policy_loss = maddpg_loss(self.critic(inputs, actions, actions), targets, own_values, own)
        return value_loss + policy_loss, (value_loss, policy_loss)


class MADDPG(OffPolicyLearner):
    family = "maddpg"
    objective_class, logged = MADDPGObjective, ("value_loss", "policy_loss")

    def next_values(self, inputs: Tensor) -> Tensor:
        actions = self.target.actor.mean(inputs)
        return self.target.critic(inputs, actions, actions)
