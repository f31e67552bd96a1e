import numpy as np
import pytest
import torch
from pettingzoo.test import parallel_api_test, parallel_seed_test

from envsim import InputError, make_env
from envsim.parallel_env import PushEnv

SHORT = {"max_steps": 12, "lidar.noise": 0.01}


@pytest.mark.filterwarnings("error")
def test_pettingzoos_own_tests_pass():
    parallel_api_test(PushEnv("floor", changes=SHORT), num_cycles=30)
    parallel_seed_test(lambda: PushEnv(changes=SHORT))


def test_it_plays_as_the_batched_env_does_and_ends_with_the_final_observation():
    ours, batched = PushEnv(num_agents=2, changes=SHORT), make_env("paper", 1, 2, changes=SHORT, compile="cached")
    assert np.array_equal(ours.reset(seed=5)[0]["agent_1"], batched.reset(seed=5)[0, 1])
    while ours.agents:
        obs, rewards, terminated, truncated, _ = ours.step({"agent_1": [0, 1], "agent_0": np.array([1.0, 0])})
        step = batched.step(torch.eye(2)[None])
    assert np.array_equal(obs["agent_1"], step.final_obs[0, 1]) and rewards["agent_0"] == step.reward[0, 0]
    assert list(truncated.values()) == [True, True] and not any(terminated.values())
    with pytest.raises(InputError, match="reset"):
        ours.step({})


def test_pictures_show_the_agents_move():
    env = PushEnv(render_mode="rgb_array")
    env.reset()
    first = env.render()
    env.step(dict.fromkeys(env.agents, (1, 0)))
    assert first.dtype == np.uint8 and first.shape[1:] == (560, 3)
    assert (first[60:] != env.render()[60:]).any()
    with pytest.raises(InputError, match="agent_1 has none"):
        env.step({"agent_0": (0, 0)})
