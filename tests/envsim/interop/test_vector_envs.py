import numpy as np
import pytest
import torch
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from envsim import InputError, make_env
from envsim.interop.gymnasium import PushVectorEnv

OPTIONS = {"num_envs": 2, "compile": False, "changes": {"max_steps": 3}}
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (4, 6, 2)).astype(np.float32)


def expected():
    env = make_env(seed=5, **OPTIONS)
    return env.reset().flatten(0, 1), [env.step(torch.tensor(each).view(2, 3, 2)) for each in ACTIONS]


def test_the_gymnasium_env_is_the_batched_env_and_serves_its_wrappers():
    env, (first, steps) = DictInfoToList(RecordEpisodeStatistics(PushVectorEnv(**OPTIONS))), expected()
    assert np.array_equal(env.reset(seed=5)[0], first)
    for number, (actions, step) in enumerate(zip(ACTIONS, steps, strict=True), 1):
        obs, reward, terminated, truncated, infos = env.step(actions)
        assert obs in env.observation_space and np.array_equal(obs, step.obs.flatten(0, 1))
        assert np.array_equal(reward, step.reward.flatten()) and not terminated.any()
        assert truncated.tolist() == ["final_obs" in info for info in infos] == [number == 3] * 6
        if number == 3:
            assert np.array_equal(infos[4]["final_obs"], step.final_obs[1, 1]) and infos[4]["final_info"]["steps"] == 3
            assert infos[4]["episode"]["r"] == pytest.approx(sum(each.reward[1, 1] for each in steps[:3]))


def test_unseeded_copies_differ_and_wrong_actions_are_named():
    one, other = PushVectorEnv(**OPTIONS), PushVectorEnv(**OPTIONS)
    assert not np.array_equal(one.reset()[0], other.reset()[0])
    with pytest.raises(InputError, match=r"\[6, 2\], not \[2, 3, 2\]"):
        one.step(np.zeros((2, 3, 2)))


@pytest.mark.slow
def test_the_sb3_env_is_the_batched_env_and_its_ppo_trains_on_it():
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecCheckNan, VecMonitor, VecNormalize

    from envsim.interop.sb3 import PushVecEnv

    env, (first, steps) = VecMonitor(VecCheckNan(PushVecEnv(**OPTIONS), raise_exception=True)), expected()
    env.seed(5)
    assert np.array_equal(env.reset(), first)
    obs, _, done, infos = [env.step(actions) for actions in ACTIONS[:3]][-1]
    assert done.all() and np.array_equal(obs, steps[2].obs.flatten(0, 1))
    assert infos[4]["TimeLimit.truncated"] and not infos[4]["is_success"] and infos[4]["episode"]["l"] == 3
    assert np.array_equal(infos[4]["terminal_observation"], steps[2].final_obs[1, 1])
    model = PPO("MlpPolicy", VecNormalize(env), n_steps=4, batch_size=12, n_epochs=1, seed=0).learn(48)
    assert evaluate_policy(model, model.get_env(), 6, return_episode_rewards=True)[1] == [3] * 6
