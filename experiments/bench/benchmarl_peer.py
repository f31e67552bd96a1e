"""Table I with BenchMARL's MAPPO, on VMAS or on PoPT's simulator: the peer for training time.

A script for a Python that has benchmarl. Its last line of output is the seconds that each iteration took.
"""

import itertools
import json
import sys
import tempfile
import time
from typing import Any

import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.environments.vmas.common import VmasClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models.mlp import MlpConfig
from torchrl.envs import ObservationNorm, VmasEnv
from vmas_peer import MAX_STEPS, RANGE, PaperScenario  # type: ignore[import-not-found]

from envsim.interop.benchmarl import PushTask


class ProximityScenario(PaperScenario):
    """Gives the network range minus distance, as the paper's authors did, and as our `table1` does."""

    def observation(self, agent: Any) -> torch.Tensor:
        obs = super().observation(agent)
        return torch.cat([obs[:, :6], RANGE - obs[:, 6:]], -1)


def env_factory(_task: Any, num_envs: int, continuous_actions: bool, seed: int, device: Any) -> Any:
    options = {"seed": seed, "device": device, "clamp_actions": True, "max_steps": MAX_STEPS}
    return lambda: VmasEnv(ProximityScenario(), num_envs=num_envs, continuous_actions=continuous_actions, **options)


class Stopwatch(Callback):
    def on_setup(self) -> None:
        self.times = [time.perf_counter()]

    def on_train_end(self, *_: Any) -> None:
        self.times.append(time.perf_counter())


def vmas_task() -> Any:
    VmasClass.get_env_fun = env_factory
    task = VmasTask.TRANSPORT.get_from_yaml()
    task.config["max_steps"] = MAX_STEPS
    return task


class ProximityTask(PushTask):
    """The same on PoPT's simulator."""

    def get_env_transforms(self, env: Any) -> list[Any]:
        is_range = torch.arange(env.simulator.observation_size, device=env.device) >= 6
        return [ObservationNorm(RANGE * is_range, 1.0 - 2 * is_range, in_keys=[("agents", "observation")])]


def iteration_seconds(task: Any, iterations: int, device: str, folder: str) -> list[float]:
    config = ExperimentConfig.get_from_yaml()
    config.sampling_device = config.train_device = config.buffer_device = device
    config.lr, config.gamma, config.clip_grad_val = 3e-4, 0.99, 1.0
    config.max_n_iters, config.max_n_frames = iterations, None
    config.on_policy_collected_frames_per_batch, config.on_policy_n_envs_per_worker = 100_000, 200
    config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size = 5, 256
    config.evaluation = config.render = config.create_json = False
    config.loggers, config.checkpoint_interval, config.save_folder = [], 0, folder
    mappo = MappoConfig.get_from_yaml()
    mappo.entropy_coef, mappo.critic_coef, mappo.lmbda = 1e-4, 0.5, 0.9
    networks = {
        "model_config": MlpConfig.get_from_yaml(),
        "critic_model_config": MlpConfig.get_from_yaml(),
    }  # 2 x 256, tanh
    stopwatch = Stopwatch()
    Experiment(task=task, algorithm_config=mappo, seed=0, config=config, callbacks=[stopwatch], **networks).run()
    return [end - start for start, end in itertools.pairwise(stopwatch.times)]


if __name__ == "__main__":
    chosen = ProximityTask("paper") if sys.argv[3] == "popt" else vmas_task()
    with tempfile.TemporaryDirectory() as scratch:
        print("\n" + json.dumps(iteration_seconds(chosen, int(sys.argv[1]), sys.argv[2], scratch)))
