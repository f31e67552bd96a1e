"""Runs and studies that are killed at random moments, or that meet a full disk."""

import errno
import math
import multiprocessing
import os
import random
import time
from pathlib import Path

import pytest
import torch

from experiments import training
from experiments.cli.parser import main
from ippo import load_policy
from ippo.io import checkpoints
from tests.experiments.commands import TINY, events

# Children of a server that has imported everything, and computed nothing, start in milliseconds.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["experiments.precompiling", "experiments.rendering", "experiments.cli.parser"])
EAGER_SAVES = f"""
import os, torch, experiments.cli.parser, experiments.training as training
os.chdir(folder)
torch.set_num_threads(1)
training.CHECKPOINT_SECONDS, training.SAVING_SHARE = 0, float("{math.inf}")
raise SystemExit(experiments.cli.parser.main(words))
"""
LEARNERS = {
    "ppo": ["--task.lidar.noise", "0.01"],
    "stages": ["--stages", "[{learner: cloning}, {learner: dagger}, {learner: ppo}]"],
    "dinno": ["--config", "dinno"],
    "maddpg": ["--config", "maddpg"],
    "vdn": ["--config", "vdn"],
}


def start(*words):
    process = FORKS.Process(target=exec, args=(EAGER_SAVES, {"folder": os.getcwd(), "words": words}))
    process.start()
    return process


def finish(*words):
    process = start(*words)
    process.join()
    assert process.exitcode == 0


def outcome(folder):
    curve = [(point.step, point.value) for point in events(folder).Scalars("learning/weight_norm")]
    return [weights.tolist() for weights in load_policy(folder).parameters()], curve


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(learner):
    """Four kills for each of five learners: at set-up, in an update, or in the middle of a save."""
    command, chance = ("train", *TINY, *LEARNERS[learner], "--ppo.iterations", "24"), random.Random(learner)
    finish(*command, "--out", "unbroken")
    Path("broken").mkdir()
    checkpoint = Path("broken/checkpoint.pt")
    for kill in range(4):
        last = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        process = start(*command, "--out", "broken", "--resume")
        while kill and process.is_alive() and (checkpoint.exists() and checkpoint.stat().st_mtime_ns) == last:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.1))
        process.kill()
        process.join()
        assert not checkpoint.exists() or checkpoints.read(checkpoint)["training"]["curves"]
    finish(*command, "--out", "broken", "--resume")
    assert outcome("broken") == outcome("unbroken") and len(outcome("broken")[1]) == 24


def test_a_full_disk_during_a_save_keeps_the_checkpoint_before_it(popt, monkeypatch):
    popt("train", *TINY, "--out", "unbroken")

    def fsync(descriptor, real=os.fsync):
        if Path("broken/checkpoint.pt").exists():
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(training, "SAVING_SHARE", math.inf)
        patch.setattr(os, "fsync", fsync)
        assert (
            "No space left on device: 'broken/checkpoint.pt'" in popt("train", *TINY, "--out", "broken", status=2).err
        )
    assert torch.load("broken/checkpoint.pt")["training"]["trainer"]["iteration"] == 1
    assert not list(Path("broken").glob(".*.partial"))
    popt("train", "--out", "broken", "--resume")
    assert outcome("broken") == outcome("unbroken")


@pytest.mark.slow
def test_a_killed_study_and_its_shards_add_up_to_an_unbroken_one():
    Path("mine.yaml").write_text("{seeds: 1, episodes: 4, variants: [{name: a}, {name: b, config: vdn}]}")
    command = "ablate", "--study", "mine.yaml", *TINY, "--ppo.iterations", "30", "--out"
    assert main([*command, "unbroken"]) == 0
    process = start(*command, "broken", "--shard", "1/2")
    while process.is_alive() and not Path("broken/training/b/seed-0/checkpoint.pt").exists():
        time.sleep(0.01)
    process.kill()
    process.join()
    assert [path.name for path in Path("broken/training").iterdir()] == ["b"] and not Path("broken/reports").exists()
    assert main([*command, "broken"]) == 0
    assert len({Path(name, "reports/mine/results.csv").read_text() for name in ("broken", "unbroken")}) == 1
