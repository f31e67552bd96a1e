"""A build is found by what the code does now."""

import pytest
import torch

from envsim import make_env
from envsim.compile import cache
from envsim.compile.fingerprint import fingerprint
from envsim.physics.contacts import Solver
from envsim.sensors import noise
from envsim.terms.rewards import REWARDS
from ippo.learners import ppo
from tests.learning import small_trainer


@pytest.fixture
def sought(monkeypatch):
    """The names of the builds that were looked for. None is found, and none is made."""
    names = []
    monkeypatch.setattr(cache, "load", lambda path, device: names.append(path.name))
    monkeypatch.setattr(cache, "can_build", lambda: False)
    return names


@pytest.fixture
def step_key(sought):
    def step_key(envs=2, **changes):
        make_env("floor", envs, changes=changes).reset()
        return sought[-1].split("-")[1]

    return step_key


def test_numbers_that_may_differ_between_envs_need_no_new_build(step_key):
    agents = {"count": 5, "mass": [1, 3], "radius": [0.02, 0.05], "capacity": 2}
    lidar = {"noise": [0, 0.1], "dropout": 0.1, "resolution": 0.01, "range": 3}
    others = {"payload": {"mass": 7, "size": [0.2, 0.4]}, "arena": [5, 4], "dt": 0.05, "reward": {"energy": 0}}
    assert step_key() == step_key(7, agents=agents, lidar=lidar, **others)
    assert step_key() != step_key(lidar={"sees_walls": True})


def test_an_edited_reward_term_needs_a_new_build(step_key, monkeypatch):
    before = step_key()
    monkeypatch.setitem(REWARDS, "energy", REWARDS["energy"]._replace(function=lambda step: -step.effort.mean(0)))
    assert step_key() != before


def test_so_does_an_edit_within_a_loop_or_within_a_branch_that_is_not_taken(step_key, monkeypatch):
    keys = {step_key()}
    monkeypatch.setattr(Solver, "between_agents", lambda solver, agents: agents.velocity)
    keys.add(step_key())
    monkeypatch.setattr(noise, "BYTES_MEAN", 500.0)
    assert len(keys | {step_key()}) == 3


def test_an_edited_loss_needs_a_new_gradient_and_other_weights_do_not(sought, monkeypatch):
    def gradient_key(**changes):
        small_trainer({"compile": True, **changes}).warm_up_networks()
        return next(name for name in reversed(sought) if name.startswith("gradient"))

    def doubled(*given, loss=ppo.ppo_loss):
        value, measured = loss(*given)
        return 2 * value, measured

    before = gradient_key()
    assert gradient_key(seed=1) == before != gradient_key(ppo={"clip": 0.123})
    monkeypatch.setattr(ppo, "ppo_loss", doubled)
    assert gradient_key() != before


def test_functions_that_differ_in_any_detail_have_different_fingerprints():
    functions = [
        lambda a, b: [a - b],
        lambda a, b: [b - a],
        lambda a, b: [a - b, a],
        lambda a, b: [a - b, b],
        lambda a, b: [a * 0.1],
        lambda a, b: [a * 0.1000001],
        lambda a, b: [a * torch.tensor([1.0, 2])],
        lambda a, b: [a * torch.tensor([1.0, 3])],
        lambda a, b: [a.clamp(min=1)],
        lambda a, b: [a.clamp(max=1)],
        lambda a, b: [a.addmm(a, b, alpha=2)],
        lambda a, b: [a.addmm(a, b, beta=2)],
    ]
    examples = torch.zeros(2, 2), torch.zeros(2, 2)
    assert len({fingerprint(lambda given, f=f: f(*given), examples) for f in functions}) == len(functions)
