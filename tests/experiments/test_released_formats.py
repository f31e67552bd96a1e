"""What a release stored must open in every later one. These fixtures are never regenerated."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml

from envsim.config.schema import build, changed, merge, to_plain
from experiments.ablation.plan import plan
from experiments.ablation.store import Store
from experiments.ablation.study import Study
from experiments.config import Config, load_config
from experiments.logs import read_rows
from experiments.runs import Run, config_text
from ippo import load_policy
from ippo.io import checkpoints

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1 = FIXTURES / "format-1"  # a run on `floor`, stopped after 2 of 3 iterations
FORMAT_2 = FIXTURES / "format-2"  # with stages, a mix, memory and a replay buffer, stopped after 2 of 4
DT = FIXTURES / "format-2-dt"  # with dt 0.05 and batteries, stopped after 2 of 4
OBSTACLES = FIXTURES / "format-2-obstacles"  # likewise, of the `maddpg` preset with these settings
OBSTACLES_SETTINGS = {
    "compile": False,
    "eval_episodes": 2,
    "task": {"arena": 20, "max_steps": 13, "obstacles": {"count": 3, "moving": 1}, "lidar.rays": 12},
    "network.hidden": 4,
    "ppo": {"iterations": 4, "num_envs": 3, "rollout_steps": 6, "minibatch": 9, "precision": "fp32"},
    "replay.rollouts": 2,
}


def name_of(value):
    return getattr(value, "name", None)


def test_a_policy_of_format_1_acts_as_it_did():
    assert load_policy(FORMAT_1)(torch.linspace(0, 2, 78)).tolist() == pytest.approx([-0.069682, -0.020464], abs=1e-5)


def test_a_policy_of_format_2_acts_as_it_did():
    policy = load_policy(FORMAT_2)
    memory = policy.step(torch.linspace(0, 2, 78))[1]
    assert policy.step(torch.linspace(2, 0, 78), memory)[0].tolist() == pytest.approx([0.079617, 0.055762], abs=1e-5)


@pytest.mark.parametrize(("folder", "iterations"), [(FORMAT_1, 3), (FORMAT_2, 4), (DT, 4), (OBSTACLES, 4)], ids=name_of)
@pytest.mark.slow
def test_a_run_of_each_format_resumes_and_is_converted_once(popt, folder, iterations):
    shutil.copytree(folder, "old")
    before = checkpoints.read(folder / "checkpoint.pt")
    for _ in range(2):  # the second time, the checkpoint has today's format and config.yaml has not
        popt("train", "--resume", "--out", "old")
        after = torch.load("old/checkpoint.pt")
        assert (after["format_version"], after["training"]["trainer"]["iteration"]) == (4, iterations)
        assert load_policy("old").task == load_policy(folder).task
    assert read_rows(Path("old/metrics.csv"))[:2] == before["training"]["curves"]


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2, DT, OBSTACLES], ids=name_of)
def test_a_stored_config_reads_as_its_checkpoint_does_however_it_is_opened(folder):
    config = build(Config, checkpoints.read(folder / "checkpoint.pt")["training"]["config"])
    assert Run(folder).config() == load_config(folder / "config.yaml") == config
    assert load_config({"base": shutil.copy(folder / "config.yaml", "copy.yaml")}) == config
    Path("again.yaml").write_text(config_text(config))
    assert load_config("again.yaml") == load_config(config) == config


def test_a_copy_keeps_its_format_when_a_line_is_added_or_removed():
    old, config = yaml.safe_load((DT / "config.yaml").read_text()), Run(DT).config()
    assert config.task.drag == 0.4375 and config.task.agents.battery == (9, 20) and config.task.reward.energy == 0.2
    assert load_config(merge(old, {"aids.lidar_noise": 0.01})) == changed(config, {"aids.lidar_noise": 0.01})
    new = merge(to_plain(config), {"task.arena": 3})
    del new["task"]["lidar"]["resolution"]
    assert load_config(new) == config


@pytest.mark.slow
def test_the_command_that_began_a_run_resumes_it_though_the_defaults_have_changed(popt):
    shutil.copytree(OBSTACLES, "old")
    Path("mine.yaml").write_text(yaml.safe_dump({"base": "maddpg"} | OBSTACLES_SETTINGS))
    command = "train", "--config", "mine.yaml", "--resume", "--out", "old"
    assert "ppo.epochs was" in popt(*command, "--ppo.epochs", 77, status=2).err
    popt(*command)
    assert Path("old/policy.pt").exists()


def study_of(*variants):
    listed = [{"name": f"v{number}", "config": "maddpg", "train": own} for number, own in enumerate(variants)]
    return {"seeds": 1, "episodes": 2, "train": OBSTACLES_SETTINGS, "variants": listed}


@pytest.mark.parametrize(
    ("variants", "stale", "found"),
    [
        ([{}], None, [True]),
        ([{}], "retrain", [False]),
        ([{"aids.lidar_noise": 0.02}], None, [False]),
        ([{"network.scan_flatness": False}], None, [False]),
        ([{}, {"aids.lidar_noise": 0.05}], None, [True, False]),
    ],
)
def test_a_study_finds_the_run_that_it_had_unless_it_now_asks_for_another(variants, stale, found):
    old = Run(shutil.copytree(OBSTACLES, Path("out/training/v0/seed-0")))
    store, trials = Store(Path("out"), stale), plan(build(Study, study_of(*variants)))
    assert [store.run_of(trial) == old for trial in trials] == found
    assert [store.is_stale(trial) for trial in trials] == found


@pytest.mark.slow
def test_a_study_finishes_the_run_that_it_had_begun(popt):
    old = shutil.copytree(OBSTACLES, Path("out/training/v0/seed-0"))
    Path("mine.yaml").write_text(yaml.safe_dump(study_of({})))
    assert "(stale)" in popt("ablate", "--study", "mine.yaml", "--out", "out", "--jobs", 1).out
    assert list(Path("out/training").glob("*/*/policy.pt")) == [old / "policy.pt"]
