"""What a release stored must open in every later one. These fixtures are never regenerated."""

import shutil
from pathlib import Path

import pytest
import torch

from experiments.logs import read_rows
from ippo import load_policy

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"  # a run on `floor`, stopped after 2 of 3 iterations


def test_a_policy_of_format_1_acts_as_it_did():
    assert load_policy(FORMAT_1)(torch.linspace(0, 2, 78)).tolist() == pytest.approx([-0.069682, -0.020464], abs=1e-5)


def test_a_run_of_format_1_resumes(popt):
    shutil.copytree(FORMAT_1, "old")
    popt("train", "--resume", "--out", "old")
    assert read_rows(Path("old/metrics.csv"))[:2] == torch.load(FORMAT_1 / "checkpoint.pt")["training"]["curves"]
    assert torch.load("old/checkpoint.pt")["training"]["trainer"]["iteration"] == 3
