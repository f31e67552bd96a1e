"""A user's file, with one of every kind."""

from pathlib import Path

SOURCE = '''
import torch
from envsim.policy import Policy
from experiments import register
from ippo.encoders.encoder import Encoder
from ippo.learners.ppo import PPOLearner

LONGEST = 4
AXIS = torch.tensor([1.0, 0.0])

@register.reward()
def eastwards(step):
    """Per unit of force to the east."""
    return step.actions.x * AXIS[0]

@register.observation(3)
def recent(now):
    """the last action, and the step"""
    return [*now.actions, now.state.episode.steps * AXIS[0]]

@register.termination()
def tired(step):
    return step.after.episode.steps >= LONGEST

@register.policy("charge")
class Charge(Policy):
    reads = ("state",)

    def act(self, groups, memory):
        return 10 * (groups["state"].payload_pos[:, None] - groups["state"].agent_pos), memory

@register.encoder("squash")
class Squash(Encoder):
    def __init__(self, inputs, network):
        super().__init__(inputs, network)
        self.layer, self.size = torch.nn.Linear(inputs.size, 8), 8

    def forward(self, inputs):
        return self.layer(inputs).tanh()

@register.learner("greedy")
class Greedy(PPOLearner):
    def rewards(self, rollout):
        return super().rewards(rollout).relu()
'''
TERMS = {"reward.eastwards": 2, "observation.recent": True, "termination.tired": True}
NETWORKS = "--network.encoder", "squash", "--learner", "greedy"
OPTIONS = [word for path, value in TERMS.items() for word in (f"--task.{path}", str(value))]


def written(source=SOURCE, name="mine.py"):
    Path(name).write_text(source)
    return name
