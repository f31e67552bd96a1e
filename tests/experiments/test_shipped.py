import dataclasses
import json
from pathlib import Path

import onnxruntime
import pytest
from PIL import Image

from envsim import make_env
from experiments.config import load_config
from ippo import load_policy
from ippo.io import checkpoints


@pytest.mark.parametrize("name", ["generalist", "navigator"])
def test_a_shipped_policy_is_small_decentralised_and_of_its_preset(name):
    actor, config = load_policy(name.upper()), load_config(name)
    assert (checkpoints.SHIPPED / f"{name}.pt").stat().st_size < 2e6
    assert actor.task == config.task
    assert actor.network == dataclasses.replace(config.network, critic="local")  # DAgger trains no critic
    assert not actor.network.reads_team and actor.observation_size == {"generalist": 78, "navigator": 150}[name]


@pytest.mark.slow
def test_the_generalist_delivers_a_shape_that_it_never_saw(popt):
    (result,) = json.loads(popt("eval", "generalist", "--task.payload.shape", "U", "--episodes", 24, "--json").out)
    assert result["success"] > 0.85


@pytest.mark.slow
def test_deploy_takes_the_navigator_among_obstacles(popt):
    result = json.loads(popt("deploy", "--obstacles", 2, "--mass", 1, "--episodes", 4, "--json").out)
    assert result["policy"] == "navigator" and result["success"] > 0.7


@pytest.mark.slow
def test_render_needs_no_training_and_prefers_a_run_to_a_shipped_policy(popt, request):
    assert "generalist" in popt("render").out
    assert Image.open("rollout.gif").n_frames > 20
    request.getfixturevalue("run")
    assert "latest" in popt("render").out


@pytest.mark.slow
def test_the_exported_generalist_matches_all_through_noisy_episodes(popt):
    assert "kB" in popt("export", "generalist", "--out", "robot/policy.ONNX").out
    session, actor = onnxruntime.InferenceSession(Path("robot/policy.ONNX").read_bytes()), load_policy("generalist")
    for changes in {}, {"lidar.noise": 0.02, "payload.shape": "disc"}:
        env = make_env("floor", 8, 12, compile=False, changes=changes)
        obs = env.reset()
        for _ in range(50):
            actions = actor(obs)
            assert (
                abs(session.run(None, {"obs": obs.flatten(0, 1).numpy()})[0] - actions.flatten(0, 1).numpy()).max()
                < 1e-4
            )
            obs = env.step(actions).obs
