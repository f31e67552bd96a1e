"""Learning from a teacher: behaviour cloning, and DAgger (Ross, Gordon and Bagnell, 2011)."""

from typing import ClassVar

from torch import Tensor

from ippo.data.rollouts import Rollout, Teaching
from ippo.learners.learner import Objective
from ippo.learners.losses import imitation_loss
from ippo.learners.replay import ReplayLearner


class ImitationObjective(Objective):
    def forward(self, inputs: Tensor, taught: Tensor) -> tuple[Tensor, tuple[Tensor]]:
        loss = imitation_loss(self.actor.mean(inputs[..., : self.actor.input_size]), taught)
        return self.actor.with_perception_loss(loss, inputs), (loss,)


class DAgger(ReplayLearner):
    """The student drives, and the teacher says what it would have done. So the student learns to mend its mistakes."""

    family = "dagger"
    objective_class, logged, columns = ImitationObjective, ("imitation_loss",), ((2,),)
    teaching: ClassVar[Teaching] = "labels"

    def kept(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        return rollout.inputs[:-1], rollout.actions


class Cloning(DAgger):
    """The teacher drives, so the student sees only states that the teacher reaches."""

    family, teaching = "cloning", "drives"
