import pytest
import torch

from envsim import Env, load_task
from envsim.episodes import play
from envsim.policy import Policy
from experiments.evaluation import evaluate
from experiments.statistics import wilson_interval
from heuristics.pushers.teacher import Teacher
from ippo.settings import Recipe
from ippo.trainer import Trainer


def test_intervals_agree_with_published_tables():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_each_episode_counts_once_however_short():
    task = load_task("paper", {"max_steps": 130})
    played, env, teacher = play(Env(task, 24, compile=False), Teacher()), Env(task, 24, compile=False), Teacher()
    env.reset()
    memory, endings = teacher.start(env), []
    for _ in range(130):
        endings.append(env.step(teacher.act({"state": env.state}, memory)[0]).terminated)
    delivered = torch.stack(endings).any(0)
    assert 4 < delivered.sum() < 20
    assert torch.equal(played.delivered, delivered)
    assert torch.equal(played.steps.long(), torch.where(delivered, torch.stack(endings).int().argmax(0) + 1, 130))


class Watcher(Policy):
    def act(self, groups, memory):
        self.groups = groups
        return torch.ones(*memory.shape[:2], 2), memory


def test_a_policy_is_given_only_what_it_reads_on_layouts_that_training_does_not_use():
    task, watcher = load_task("paper", {"max_steps": 1}), Watcher()
    result = evaluate(task, watcher, 512, seed=0, compile=False)
    trainer = Trainer(Recipe(task=task, compile=False))
    assert list(watcher.groups) == ["sensors"]
    assert (
        len(torch.cat([watcher.groups["sensors"][:, 0, :2], trainer.collector.begin().obs[:, 0, :2]]).unique(dim=0))
        == 1024
    )
    assert result.success == 0 and result.steps is None
