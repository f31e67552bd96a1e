import json
from pathlib import Path

import onnxruntime
import pytest
import torch
from PIL import Image

from envsim import make_env
from experiments.conditions import MovedOrigin
from experiments.config import load_config
from experiments.evaluation import evaluate
from experiments.policies import policy_and_task
from ippo import load_policy
from ippo.io import checkpoints


@pytest.mark.parametrize("name", ["generalist", "navigator", "turtlebot3"])
def test_a_shipped_policy_is_small_decentralised_and_of_its_preset(name):
    actor, config = load_policy(name.upper()), load_config(name)
    assert (checkpoints.SHIPPED / f"{name}.pt").stat().st_size < 2e6
    assert (actor.task, actor.network) == (config.task, config.network)
    assert not actor.network.reads_team
    assert actor.observation_size == {"generalist": 78, "navigator": 150, "turtlebot3": 498}[name]


@pytest.mark.parametrize("name", ["generalist", "navigator"])
def test_a_shipped_policy_acts_alike_wherever_the_origin_is(name):
    actor = load_policy(name)
    obs = make_env(actor.task, 8, compile=False).reset()
    obs[..., :4] = (obs[..., :4] * 1024).round() / 1024  # so that a float32 holds the sums exactly
    moved = torch.cat([obs[..., :4] + torch.tensor([700.0, -300, 700, -300]), obs[..., 4:]], -1)
    assert torch.equal(actor(moved), actor(obs))


def test_the_navigator_acts_alike_whether_or_not_its_lidar_sees_walls():
    actor = load_policy("navigator")
    without, seen = (
        make_env(actor.task, 8, seed=0, compile=False, changes={"lidar.sees_walls": walls}).reset()
        for walls in (False, True)
    )
    assert not torch.equal(seen, without)
    torch.testing.assert_close(actor(seen), actor(without))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "radius", "box"),
    [("generalist", 0.02, 0.3), ("generalist", 0.1, 0.5), ("generalist", 0.15, 0.6), ("navigator", 0.15, 0.75)],
)
def test_a_shipped_policy_delivers_between_walls_far_from_the_origin(name, radius, box):
    changes = {"lidar.sees_walls": True, "agents.radius": radius, "payload.size": box}
    policy, task = policy_and_task(name, changes=changes)
    assert evaluate(task, MovedOrigin(policy, 7), 24, seed=1).success > (0.75 if name == "generalist" else 0.45)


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
    in_a_room = {"lidar.sees_walls": True, "agents.radius": 0.1, "payload.size": 0.5}
    for changes in {}, {"lidar.noise": 0.02, "payload.shape": "disc"}, in_a_room:
        env = make_env("floor", 8, 12, compile=False, changes=changes)
        obs = env.reset()
        for _ in range(50):
            actions = actor(obs)
            assert (
                abs(session.run(None, {"obs": obs.flatten(0, 1).numpy()})[0] - actions.flatten(0, 1).numpy()).max()
                < 1e-4
            )
            obs = env.step(actions).obs
