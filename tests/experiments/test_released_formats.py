"""What a release stored must open in every later one. These fixtures are never regenerated."""

import shutil
from pathlib import Path

import pytest
import torch

from experiments.logs import read_rows
from ippo import load_policy

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1 = FIXTURES / "format-1"  # a run on `floor`, stopped after 2 of 3 iterations
FORMAT_2 = FIXTURES / "format-2"  # with stages, a mix, memory and a replay buffer, stopped after 2 of 4


def test_a_policy_of_format_1_acts_as_it_did():
    assert load_policy(FORMAT_1)(torch.linspace(0, 2, 78)).tolist() == pytest.approx([-0.069682, -0.020464], abs=1e-5)


def test_a_policy_of_format_2_acts_as_it_did():
    policy = load_policy(FORMAT_2)
    memory = policy.step(torch.linspace(0, 2, 78))[1]
    assert policy.step(torch.linspace(2, 0, 78), memory)[0].tolist() == pytest.approx([0.079617, 0.055762], abs=1e-5)


@pytest.mark.parametrize(("folder", "iterations"), [(FORMAT_1, 3), (FORMAT_2, 4)], ids=["1", "2"])
def test_a_run_of_each_format_resumes(popt, folder, iterations):
    shutil.copytree(folder, "old")
    popt("train", "--resume", "--out", "old")
    assert read_rows(Path("old/metrics.csv"))[:2] == torch.load(folder / "checkpoint.pt")["training"]["curves"]
    assert torch.load("old/checkpoint.pt")["training"]["trainer"]["iteration"] == iterations
