"""Stable-Baselines3's PPO learns `paper`: python examples/sb3_ppo.py [AGENT_STEPS]"""

import sys
from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor

from envsim import load_task
from envsim.interop.sb3 import PushVecEnv
from envsim.policy import Group, Policy
from experiments.evaluation import evaluate


class Proximity(FlattenExtractor):
    """The networks read the range less each distance, so that a ray which hits nothing is 0."""

    def forward(self, obs: Tensor) -> Tensor:
        return torch.cat([obs[:, :6], 2 - obs[:, 6:]], 1)


env = VecNormalize(PushVecEnv("paper", num_envs=512, seed=0), norm_obs=False)
networks = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU, "features_extractor_class": Proximity}
settings = {"n_steps": 32, "batch_size": 1536, "n_epochs": 2, "gae_lambda": 0.85, "ent_coef": 0.01}
model = PPO("MlpPolicy", env, lambda remaining: 5e-3 * remaining, policy_kwargs=networks, seed=0, **settings)
model.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 15_000_000)


class Learnt(Policy):
    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        obs = groups["sensors"]
        actions, _ = model.predict(obs.flatten(0, 1).numpy(), deterministic=True)
        return torch.from_numpy(actions).unflatten(0, obs.shape[:2]), memory


print(evaluate(load_task("paper"), Learnt(), episodes=1000))
