"""Stable-Baselines3's PPO learns `paper`: python examples/sb3_ppo.py [AGENT_STEPS]"""

import sys
from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor

from envsim import load_task
from envsim.interop.sb3 import PushVecEnv
from envsim.policy import Group, Policy
from experiments.evaluation import evaluate

env = VecNormalize(PushVecEnv("paper", num_envs=256, seed=0))
networks = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
settings = {"n_steps": 64, "batch_size": 2048, "n_epochs": 4, "gae_lambda": 0.9, "ent_coef": 0.005}
model = PPO("MlpPolicy", env, lambda remaining: 2e-3 * remaining, policy_kwargs=networks, seed=0, **settings)
model.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 12_000_000)


class Learnt(Policy):
    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        obs = groups["sensors"]
        actions, _ = model.predict(env.normalize_obs(obs.flatten(0, 1).numpy()), deterministic=True)
        return torch.from_numpy(actions).unflatten(0, obs.shape[:2]), memory


print(evaluate(load_task("paper"), Learnt(), episodes=1000))
