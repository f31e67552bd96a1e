import functools
import json
import math
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from PIL import Image

from envsim.config import documents
from experiments import runs
from experiments.config import PRESETS, load_config
from ippo import load_policy
from tests.experiments.commands import TINY, events

CURVES = {
    "episode": ["return", "delivery_rate", "length", "energy"],
    "reward": ["delivery", "goal_shaping", "package_shaping", "energy"],
    "learning": ["policy_loss", "value_loss", "entropy", "kl", "clip_fraction", "explained_variance"],
    "speed": ["agent_steps_per_second"],
}


def test_a_run_folder_holds_everything(run):
    assert load_config(run / "config.yaml").ppo.iterations == 3
    assert json.loads((run / "versions.json").read_text())["torch"] == torch.__version__
    assert json.loads((run / "evaluation.json").read_text())["episodes"] == 8
    assert Image.open(run / "rollout.gif").n_frames == 7
    assert load_policy(run)(torch.ones(5, 78)).shape == (5, 2)
    tags = events(run).Tags()
    assert {f"{group}/{name}" for group, names in CURVES.items() for name in names} <= set(tags["scalars"])
    assert tags["tensors"] == ["config/text_summary"]


def test_new_runs_never_overwrite(popt, run):
    before = (run / "policy.pt").read_bytes()
    assert "--resume" in popt("train", *TINY, "--seed", 1, "--out", run, status=2).err
    assert (run / "policy.pt").read_bytes() == before
    assert len({runs.new_run("same second").folder for _ in range(3)}) == 3


def test_two_processes_cannot_share_a_run(popt, run):
    with runs.exclusively(run):
        assert "another process" in popt("train", "--resume", status=2).err


def test_resuming_with_other_settings_names_the_difference(popt, run):
    assert "ppo.epochs was 2, not 5" in popt("train", "--resume", "--ppo.epochs", 5, status=2).err


def test_a_damaged_or_lost_checkpoint_is_not_trained_over(popt, run):
    (run / "checkpoint.pt").write_bytes(b"oops")
    assert "damaged" in popt("train", "--resume", status=2).err
    (run / "checkpoint.pt").unlink()
    assert "no checkpoint" in popt("train", "--resume", status=2).err


def test_a_diverging_run_stops_and_keeps_its_last_good_checkpoint(popt, monkeypatch):
    from ippo.trainer import Trainer

    def poisoned(trainer, iterate=Trainer.iterate):
        if trainer.iteration == 2:
            trainer.actor.log_std.data[0] = torch.inf
        return iterate(trainer)

    monkeypatch.setattr("experiments.training.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("experiments.training.SAVING_SHARE", math.inf)
    monkeypatch.setattr(Trainer, "iterate", poisoned)
    assert "not finite" in popt("train", *TINY, "--out", "run", status=1).err
    assert torch.load("run/checkpoint.pt")["training"]["trainer"]["iteration"] == 2
    assert load_policy("run").log_std.isfinite().all()


@pytest.mark.slow
def test_ctrl_c_says_how_to_carry_on():
    command = [sys.executable, "-m", "experiments", "train", *TINY, "--ppo.iterations", "1e6", "--out", "run"]
    default_sigint = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=default_sigint) as process:
        while process.poll() is None and not Path("run/checkpoint.pt").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in said and "train --resume --out run" in said


@pytest.mark.parametrize("name", documents.preset_names(PRESETS))
def test_every_preset_trains(popt, name):
    popt("train", "--config", name.upper(), *TINY, *["--ppo.unroll", 4] * (name == "gru"), "--out", "run")
    assert load_config("run/config.yaml").task.payload == load_config(name).task.payload


def test_table1_is_the_papers_table():
    config = load_config("table1")
    ppo, network = config.ppo, config.network
    assert (ppo.learning_rate, ppo.clip, ppo.epochs, ppo.minibatch, ppo.gamma, ppo.gae_lambda) == (
        3e-4,
        0.2,
        5,
        256,
        0.99,
        0.9,
    )
    assert (ppo.value_coefficient, ppo.entropy_coefficient, ppo.max_grad_norm, ppo.frames, ppo.iterations) == (
        0.5,
        1e-4,
        1,
        100_000,
        50,
    )
    assert (network.hidden, network.activation, network.critic) == ((256, 256), "tanh", "central")
    assert not (network.goal_frame or network.scan_summary or config.aids.phantoms or ppo.anneal)


def test_a_users_config_builds_on_a_preset_and_a_task_file(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/heavy.yaml").write_text("base: floor\npayload: {mass: 5}")
    (tmp_path / "mine/run.yaml").write_text("base: table1\ntask: {base: heavy.yaml, agents.count: 4}\nppo.epochs: 1")
    config = load_config("mine/run.yaml", {"ppo.clip": "1e-1"})
    assert (config.task.payload.mass, config.task.payload.turns, config.task.agents.count) == ((5, 5), True, 4)
    assert (config.ppo.epochs, config.ppo.clip, config.ppo.minibatch) == (1, 0.1, 256)


@pytest.mark.parametrize("lines", ["task: floor\ntask.payload.mass: 5", "task.payload.mass: 5\ntask: floor"])
def test_a_named_task_and_a_dotted_key_both_count(lines):
    Path("run.yaml").write_text(lines)
    payload = load_config("run.yaml").task.payload
    assert (payload.mass, payload.turns) == ((5, 5), True)


def test_a_named_task_replaces_the_inherited_one():
    config = load_config({"base": "floor", "task": "paper"})
    assert config.task == load_config("default").task and config.ppo == load_config("floor").ppo
