"""What only a real GPU can show. All of it is skipped without one."""

import contextlib
import copy
import json
import os
import pickle
import subprocess
import sys

import pytest
import torch

from envsim import Env, InputError, load_task, make_env
from envsim.compile.cuda_graphs import CALLS_BEFORE_CAPTURE
from envsim.scene.disturbances import Disturbances
from experiments.cli.parser import main
from experiments.config import load_config
from experiments.training import make_trainer
from tests.experiments.commands import TINY
from tests.learning import small_trainer
from tests.scenes import BUILDS, chase

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]

TASKS = {name: BUILDS[name] for name in ("paper", "floor", "everything")} | {"map": load_task("turtlebot3")}
METHODS = ["default", "table1", "state_critic", "centralised", "independent", "dinno", "vdn", "maddpg", "dagger"]
METHODS += ["cnn", "lstm", "gnn", "deep_sets", "generalist"]


@contextlib.contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("name", TASKS)
def test_it_steps_as_the_cpu_does_at_every_size(name, compile):
    for envs, agents, phantoms in [(37, 3, 0), (1, 1, 0), (16, 2, 0 if name == "map" else 5)]:
        task = load_task(TASKS[name], {"agents.count": agents, "max_steps": 15})
        cpu, gpu = (
            Env(task, envs, 0, device, mode, Disturbances(phantoms))
            for device, mode in (("cpu", False), ("cuda", compile))
        )
        cpu.reset(), gpu.reset()
        pairs = []
        for _ in range(20):
            actions = chase(cpu) * 0.02 + 0.3 * torch.randn(envs, agents, 2)
            gpu.state = cpu.state  # rounding grows along a trajectory, so compare single steps
            pairs.append((cpu.step(actions), gpu.step(actions)))
        for expected, actual in pairs:  # only now, after the graph has been replayed over its outputs
            assert torch.equal(actual.truncated.cpu(), expected.truncated)
            assert torch.allclose(actual.reward.cpu(), expected.reward, atol=2e-3)
            errors = (actual.final_obs.cpu() - expected.final_obs).abs()
            assert (~(errors < 2e-3)).sum() <= 2 + errors.numel() // 1000  # rays that graze
    assert gpu.is_compiled == compile


@pytest.mark.parametrize("compile", [False, True])
def test_a_seed_repeats_and_so_does_a_copy(compile):
    env, again = (make_env("floor", 100, seed=3, device="cuda", compile=compile) for _ in range(2))
    env.reset(), again.reset()
    for _ in range(20):
        env.step(chase(env)), again.step(chase(again))
    others = again, copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    for _ in range(60):
        obs = env.step(chase(env)).obs
        assert all(torch.equal(other.step(chase(other)).obs, obs) for other in others)


def test_actions_that_are_not_finite_are_reported_soon_and_the_gpu_stays_usable():
    env = make_env("paper", 4, device="cuda", compile=False)
    env.reset()
    good = torch.zeros(4, 3, 2, device="cuda")
    with pytest.raises(InputError, match="NaN"):
        env.step(good / 0)
        torch.cuda.synchronize()
        env.step(good)
    env.reset()
    assert all(env.step(good).obs.isfinite().all() for _ in range(3))


def test_an_env_may_go_in_and_out_of_inference_mode():
    env, actions = make_env("paper", 4, device="cuda", compile=False), torch.ones(4, 3, 2, device="cuda")
    start = env.reset()
    with torch.inference_mode():
        for _ in range(CALLS_BEFORE_CAPTURE + 2):
            env.step(actions)
    assert (env.step(actions).obs[..., 2] > start[..., 2]).all()


@pytest.mark.parametrize("method", METHODS)
def test_training_moves_from_the_cpu_to_a_gpu_and_back(method):
    saved = None
    for device, iterations in ("cpu", 1), ("cuda", 10), ("cpu", 1):
        trainer = small_trainer({"base": method, "device": device, "ppo.iterations": 12})
        if saved:
            trainer.load_state_dict(saved)
        assert all(trainer.iterate()["episode/length"] == 3 for _ in range(iterations))
        saved = trainer.state_dict()
    assert trainer.iteration == 12


def test_the_default_recipe_learns_and_waits_only_for_its_logs():
    trainer = make_trainer(load_config("default", {"device": "cuda"}))
    logs = [trainer.iterate() for _ in range(80)]
    assert logs[-1]["episode/delivery_rate"] > 0.97
    assert trainer.collector.explorer.compiled.is_compiled and trainer.learner.optimiser.gradient.is_compiled
    with never_waiting():
        trainer.learner.update(trainer.collector.collect(), 1.0)


def test_what_a_gpu_trained_opens_on_a_machine_without_one():
    assert main(["train", *TINY, "--device", "cuda", "--out", "run"]) == 0
    command = [sys.executable, "-m", "experiments", "eval", "run", "--episodes", "4", "--json"]
    root = os.pathsep.join(map(os.path.abspath, sys.path))
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": root}
    assert "success" in subprocess.run(command, env=hidden, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    "command",
    [
        "eval generalist --task floor",
        "eval generalist --task floor --safe --collisions",
        "eval navigator",
        "eval teacher --task floor",
    ],
)
def test_an_evaluation_comes_to_the_cpus_result(command, capsys):
    def result(device):
        assert main([*command.split(), "--episodes", "200", "--json", "--device", device]) == 0
        return json.loads(capsys.readouterr().out)[0]

    # The two draw other layouts.
    assert result("cuda")["success"] == pytest.approx(result("cpu")["success"], abs=0.1)
