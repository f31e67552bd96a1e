import types

import pytest
import torch

from envsim import Env
from ippo.policy import NetworkPolicy
from tests.learning import random_actor


@pytest.mark.parametrize("source", ["default", "gnn", "centralised", "state_critic", {"network.history": 2}], ids=str)
def test_a_network_reads_nothing_of_the_state(source):
    actor = random_actor(source)
    env, policy = Env(actor.task, 2, compile=False), NetworkPolicy(actor)
    obs = env.reset()
    sizes_only = types.SimpleNamespace(task=env.task, device=env.device, num_envs=2, num_agents=env.num_agents)
    groups = policy.given(obs, env.state)
    actions, memory = policy.act(groups, policy.start(sizes_only))
    assert list(groups) == ["sensors"] and torch.equal(actions, actor.step(obs)[0])
    assert not policy.restart(sizes_only, torch.tensor([True, False]), memory)[0].any()
