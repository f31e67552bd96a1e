"""Runs that start from a trained policy, or are lengthened."""

import shutil
from pathlib import Path

import pytest
import torch

from envsim import InputError, load_task
from experiments.config import load_config
from experiments.logs import STEP, read_rows
from experiments.runs import Run
from experiments.training import make_trainer, train
from ippo import load_policy
from ippo.learners.optimiser import Optimiser
from tests.learning import SMALL, small_config

BRIEF = {key: value for key, value in SMALL.items() if key != "network.hidden"}


@pytest.mark.parametrize("name", ["generalist", "navigator", "turtlebot3"])
def test_init_brings_the_weights_the_network_and_the_task(name):
    shipped, config = load_policy(name), load_config("default", {"init": name.upper()}, BRIEF)
    weights = make_trainer(config).actor.state_dict()
    assert config.task == shipped.task and config.init == name
    assert all(torch.equal(weights[key], value) for key, value in shipped.state_dict().items() if key != "log_std")


@pytest.mark.parametrize("source", [("floor", {"task": "paper"}), ("default", {"task": "paper"}), ({"task": "paper"},)])
def test_a_named_task_and_typed_settings_win_over_init(source):
    config = load_config(*source, {"init": "navigator", "ppo.learning_rate": 0.1})
    assert config.task == load_task("paper", {"observation.ray_classes": True})
    assert (config.ppo.learning_rate, config.network.hidden) == (0.1, (256, 192, 128))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"network.hidden": 8}, "brings its network"), ({"task.lidar.rays": 36}, "this policy reads")],
)
def test_init_refuses_what_its_weights_do_not_fit(changes, cause):
    with pytest.raises(InputError, match=cause):
        make_trainer(load_config("default", {"init": "generalist"}, BRIEF, changes))


def test_a_fine_tuned_run_goes_on_without_the_policy_that_it_started_from(run, popt):
    tiny = "--compile false --eval_episodes 2 --ppo.num_envs 4 --ppo.rollout_steps 4 --ppo.minibatch 8".split()  # noqa: SIM905
    popt("train", "--init", "latest", *tiny, "--ppo.iterations", 1, "--out", "tuned")
    assert read_rows(Path("tuned/validation.csv"))[0]["validation/return"] == pytest.approx(
        read_rows(run / "validation.csv")[-1]["validation/return"], abs=0.02
    )
    shutil.rmtree(run)
    popt("train", "--resume", "--out", "tuned", "--ppo.iterations", 2)


def test_a_finished_run_is_lengthened_and_never_shortened(run, popt):
    before = read_rows(run / "metrics.csv")
    popt("train", "--resume", "--ppo.iterations", 5)
    rows = read_rows(run / "metrics.csv")
    assert rows[:3] == before and len(rows) == Run(run).config().ppo.iterations == 5
    assert read_rows(run / "validation.csv")[-1][STEP] == rows[-1][STEP]
    assert rows[-1]["learning/weight_norm"] != before[-1]["learning/weight_norm"]
    assert "ppo.iterations was 5, not 4" in popt("train", "--resume", "--ppo.iterations", 4, status=2).err


def test_a_checkpoint_of_format_3_is_lengthened_as_one_of_today(run, popt):
    content = torch.load(run / "checkpoint.pt")
    del content["training"]["validation"], content["training"]["trainer"]["planned"]
    torch.save(content | {"format_version": 3}, shutil.copytree(run, Path("older")) / "checkpoint.pt")
    for folder in run, "older":
        popt("train", "--resume", "--out", folder, "--ppo.iterations", 5)
    torch.testing.assert_close(load_policy("older").state_dict(), load_policy(run).state_dict(), atol=0, rtol=0)


def test_lengthening_takes_up_the_longer_runs_rate_and_repeats_no_stage_or_curriculum(monkeypatch):
    stages = [{"learner": "dagger"}, {"learner": "ppo", "learning_rate": 0.008}]
    config = small_config({"base": "floor", "stages": stages, "ppo.epochs": 1, "ppo.minibatch": 48, "eval_episodes": 1})
    train(config, Run(Path("run")))
    rates, step = [], Optimiser.step
    monkeypatch.setattr(Optimiser, "step", lambda *arguments: rates.append(arguments[3]) or step(*arguments))
    longer = load_config(config, {"ppo.iterations": 10})
    train(longer, Run(Path("run")), resume=True, trainer=(trainer := make_trainer(longer)))
    assert rates == pytest.approx([0.006, 0.005, 0.004, 0.003, 0.002, 0.001])
    assert all("learning/kl" in row for row in read_rows(Path("run/metrics.csv"))[2:]) and trainer._planned == 4
