"""BenchMARL's MAPPO learns `paper`: python examples/benchmarl_mappo.py [TEAM_FRAMES]"""

import sys
import tempfile
from collections.abc import Mapping
from typing import Any

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models.mlp import MlpConfig
from tensordict import TensorDict
from torch import Tensor
from torchrl.envs import ExplorationType, ObservationNorm, set_exploration_type

from envsim import load_task
from envsim.interop.benchmarl import PushTask
from envsim.policy import Group, Policy
from experiments.evaluation import evaluate

# The networks read the range less each distance, so that a ray which hits nothing is 0.
SHIFT, SCALE = torch.tensor([0.0] * 6 + [2.0] * 72), torch.tensor([1.0] * 6 + [-1.0] * 72)


class ScaledTask(PushTask):
    def get_env_transforms(self, env: Any) -> list[ObservationNorm]:
        return [ObservationNorm(SHIFT, SCALE, in_keys=[("agents", "observation")])]


config = ExperimentConfig.get_from_yaml()
config.max_n_frames = int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000
config.on_policy_collected_frames_per_batch, config.on_policy_n_envs_per_worker = 32_768, 512
config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size, config.lr = 4, 1024, 7e-4
config.evaluation, config.create_json, config.loggers, config.save_folder = False, False, [], tempfile.mkdtemp()
networks = MlpConfig(num_cells=[128, 128], layer_class=torch.nn.Linear, activation_class=torch.nn.ReLU)
mappo = MappoConfig.get_from_yaml()
mappo.entropy_coef = 0.005
experiment = Experiment(ScaledTask("paper"), mappo, networks, seed=0, config=config)
experiment.run()


class Learnt(Policy):
    @set_exploration_type(ExplorationType.DETERMINISTIC)
    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        obs = groups["sensors"] * SCALE + SHIFT
        team = TensorDict({"observation": obs}, obs.shape[:2])
        return experiment.policy(TensorDict({"agents": team}, obs.shape[:1]))["agents", "action"], memory


print(evaluate(load_task("paper"), Learnt(), episodes=1000))
