"""VDN (Sunehag et al., 2018): the team's value is a sum of one per agent, so each can pick its best force alone."""

from torch import Tensor

from ippo.learners.learner import Objective
from ippo.learners.losses import vdn_loss
from ippo.learners.replay import OffPolicyLearner


class VDNObjective(Objective):
    def forward(self, inputs: Tensor, actions: Tensor, targets: Tensor) -> tuple[Tensor, tuple[Tensor]]:
        loss = vdn_loss(self.actor.mean(inputs), self.actor.nearest_force(actions), targets.sum(-1))
        return loss, (loss,)


class VDN(OffPolicyLearner):
    """The actor's outputs are the values of the forces. The team's reward is the sum of the agents'."""

    family = "vdn"
    objective_class, logged = VDNObjective, ("value_loss",)

    def next_values(self, inputs: Tensor) -> Tensor:
        """Double Q-learning: the learnt network picks, and the target network says what that is worth."""
        best = self.objective.actor.mean(inputs).argmax(-1, keepdim=True)
        return self.target.actor.mean(inputs).gather(-1, best)[..., 0]
