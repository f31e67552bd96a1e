"""Real processes under torchrun, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from experiments.logs import read_rows
from ippo import load_policy
from tests.experiments.commands import TINY
from tests.own_code import NETWORKS, OPTIONS, written

# `popt`, which also leaves each process's id, weights and first observation behind.
SCRIPT = """
import math, os, sys, torch
import experiments.cli.parser, experiments.training
from ippo.trainer import Trainer

def iterate(trainer, real=Trainer.iterate):
    metrics = real(trainer)
    torch.save((trainer.learner.optimiser.weights, trainer.collector.begin().obs), f"rank-{os.environ['RANK']}.pt")
    return metrics

Trainer.iterate = iterate
experiments.training.CHECKPOINT_SECONDS, experiments.training.SAVING_SHARE = 0.1, math.inf
open(f"rank-{os.environ['RANK']}.pid", "w").write(str(os.getpid()))
sys.exit(experiments.cli.parser.main())
"""


def torchrun(*words):
    Path("popt.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} popt.py"
    command, loopback = [sys.executable, *launcher.split(), "train", *words], {"GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(command, env=os.environ | loopback, stderr=subprocess.PIPE, text=True)


def finish(job):
    said = job.communicate(timeout=300)[1]
    assert job.returncode == 0, said


@pytest.mark.slow
def test_two_processes_learn_the_task_with_identical_weights_and_envs_of_their_own():
    small = "--compile false --eval_episodes 100 --task.max_steps 250 --aids.phantoms 0 --network.hidden [64,64]"
    budget = "--ppo.iterations 50 --ppo.num_envs 256 --ppo.rollout_steps 32 --ppo.minibatch 512"
    finish(torchrun(*small.split(), *budget.split(), "--out", "run"))
    (weights, obs), (other_weights, other_obs) = (torch.load(f"rank-{rank}.pt") for rank in (0, 1))
    assert torch.equal(weights, other_weights)
    assert len(obs) == 128 and not torch.isin(obs[:, 0, 0], other_obs[:, 0, 0]).any()
    assert json.loads(Path("run/evaluation.json").read_text())["success"] > 0.6
    assert len(list(Path("run").glob("events.*"))) == 1


@pytest.mark.slow
def test_every_process_has_the_users_code_and_the_policy_to_start_from(popt):
    options = "--code", written(), *TINY, *OPTIONS, *NETWORKS
    popt("train", *options, "--seed", 5, "--out", "first")
    finish(torchrun(*options, "--init", "first", "--ppo.learning_rate", "1e-6", "--out", "run"))
    assert torch.equal(*(torch.load(f"rank-{rank}.pt")[0] for rank in (0, 1)))
    first, tuned = (load_policy(run).mean.encoder.layer.weight for run in ("first", "run"))
    assert 0 < (first - tuned).abs().max() < 1e-4 and read_rows(Path("run/metrics.csv"))[-1]["episode/length"] == 4


@pytest.mark.slow
def test_a_killed_process_ends_the_job_which_then_resumes_as_if_unbroken(popt):
    options = *TINY, "--config", "vdn", "--ppo.iterations", "40"
    finish(torchrun(*options, "--out", "unbroken"))
    job = torchrun(*options, "--out", "broken")
    while job.poll() is None and not Path("broken/checkpoint.pt").exists():
        time.sleep(0.01)
    os.kill(int(Path("rank-1.pid").read_text()), signal.SIGKILL)
    job.communicate(timeout=60)
    assert job.returncode != 0 and not Path("broken/policy.pt").exists()

    assert "trained by 2 processes" in popt("train", "--resume", "--out", "broken", status=2).err
    finish(torchrun("--resume", "--out", "broken"))
    for ours, theirs in zip(load_policy("broken").parameters(), load_policy("unbroken").parameters(), strict=True):
        assert torch.equal(ours, theirs)
    assert sum(row["episode/count"] for row in read_rows(Path("broken/metrics.csv"))) == 4 * (40 * 8 // 6)
