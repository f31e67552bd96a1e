"""Learners: each turns rollouts into rows, and rows into a loss."""

from ippo.learners.imitation import Cloning, DAgger
from ippo.learners.learner import Learner
from ippo.learners.maddpg import MADDPG
from ippo.learners.ppo import PPOLearner
from ippo.learners.vdn import VDN

LEARNERS: dict[str, type[Learner]] = {
    "ppo": PPOLearner,
    "cloning": Cloning,
    "dagger": DAgger,
    "maddpg": MADDPG,
    "vdn": VDN,
}
