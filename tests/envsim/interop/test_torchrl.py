import json
import os
import subprocess
from pathlib import Path

import pytest
import torch

from envsim import make_env

ROOT = Path(__file__).parents[3]
BENCHMARL_PYTHON = ROOT / ".venv-benchmarl" / "bin" / "python"
OPTIONS = {"num_envs": 4, "changes": {"max_steps": 3}}
BENCHMARL = """
import json
from benchmarl.algorithms import MappoConfig
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models.mlp import MlpConfig
from torchrl.envs import check_env_specs
from envsim.interop.benchmarl import PushTask

config = ExperimentConfig.get_from_yaml()
config.max_n_frames, config.on_policy_collected_frames_per_batch, config.on_policy_n_envs_per_worker = 80, 40, 4
config.on_policy_n_minibatch_iters, config.on_policy_minibatch_size = 1, 20
config.evaluation_interval, config.evaluation_episodes, config.loggers, config.save_folder = 40, 2, ["csv"], "."
for with_state in False, True:
    task = PushTask("paper", {"max_steps": 5}, with_state, compile=False)
    check_env_specs(task.get_env_fun(3, True, 0, "cpu")())
    experiment = Experiment(task, MappoConfig.get_from_yaml(), MlpConfig.get_from_yaml(), 0, config)
    experiment.run()
print(json.dumps([experiment.total_frames, experiment.mean_return]))
"""

pytestmark = pytest.mark.slow


@pytest.fixture
def torchrl_env():
    from envsim.interop.torchrl import TorchRLEnv

    return lambda **options: TorchRLEnv(compile_step=False, **OPTIONS, **options)


@pytest.mark.parametrize("with_state", [False, True])
def test_it_passes_torchrls_check(torchrl_env, with_state):
    from torchrl.envs import check_env_specs

    check_env_specs(torchrl_env(with_state=with_state), break_when_any_done="both")


def test_a_rollout_is_the_batched_envs_own_across_resets(torchrl_env):
    env, twin = torchrl_env(), make_env(compile=False, **OPTIONS)
    env.set_seed(7)
    rollout = env.rollout(7, break_when_any_done=False)
    twin.reset(7)
    obs = twin.reset()
    for frame in rollout.unbind(1):
        step = twin.step(frame["agents", "action"])
        assert torch.equal(frame["agents", "observation"], obs)
        assert torch.equal(frame["next", "agents", "observation"], step.final_obs)
        assert torch.equal(frame["next", "agents", "reward"][..., 0], step.reward)
        assert torch.equal(frame["next", "truncated"][:, 0], step.truncated)
        obs = step.obs
    assert rollout["next", "done"].sum() == 2 * 4


def test_an_env_can_be_reset_in_mid_episode_and_leaves_the_others(torchrl_env):
    from torchrl.envs import StepCounter, TransformedEnv

    rollout = TransformedEnv(torchrl_env(), StepCounter(2)).rollout(5, break_when_any_done=False)
    assert rollout["next", "info", "steps"][0, :, 0].tolist() == [1, 2, 1, 2, 1]
    env = torchrl_env()
    after = env.step_mdp(env.rand_step(env.reset()))
    again = env.reset(after.clone().set("_reset", torch.tensor([[True], [False], [False], [False]])))
    assert again["info", "steps"][:, 0].tolist() == env.simulator.state.steps.tolist() == [0, 1, 1, 1]


@pytest.mark.skipif(not BENCHMARL_PYTHON.exists(), reason="needs the BenchMARL environment of `make test-all`")
def test_benchmarl_trains_and_evaluates_on_it():
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output([BENCHMARL_PYTHON, "-c", BENCHMARL], env=environment, text=True)
    frames, mean_return = json.loads(printed.splitlines()[-1])
    assert frames == 80 and -20 < mean_return < 20 and mean_return != 0
    assert len([*Path().rglob("*delivery_rate.csv")]) == 2
