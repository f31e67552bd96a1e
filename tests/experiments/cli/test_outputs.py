import json
from pathlib import Path

import pytest

from experiments.bench.figure import Figure


@pytest.fixture
def timings(monkeypatch):
    """Stands in for `bench --sizes`, and grows with each call."""
    calls = []
    monkeypatch.setattr("experiments.bench.simulator.all_sizes", lambda _: calls.append(1) or [Figure("step", 1, "s")])
    return calls


@pytest.mark.parametrize(
    ("name", "content"), [("policy.pt", b"PK\xff"), ("evaluation.json", b'{"success": 1}'), ("odd.json", b"\xff")]
)
def test_bench_keeps_a_file_that_is_not_its_own(popt, timings, name, content):
    Path(name).write_bytes(content)
    assert name in popt("bench", "--sizes", "--out", name, status=2).err
    assert Path(name).read_bytes() == content and not timings


def test_bench_makes_the_folder_and_replaces_its_own_figures(popt, timings):
    for _ in range(2):
        popt("bench", "--sizes", "--out", "new/figures.json")
    assert json.loads(Path("new/figures.json").read_text())["figures"][0]["what"] == "step" and len(timings) == 2


def test_bench_looks_for_its_peer_first(popt):
    assert popt("bench", "--peer-python", "nowhere/python", status=2).out == ""


@pytest.mark.parametrize("command", ["bench --out x/a.json", "deploy --out x/a.gif", "export latest --out x/a.onnx"])
def test_a_file_that_cannot_be_written_is_refused_before_the_work(popt, command):
    Path("x").touch()
    printed = popt(*command.split(), status=2)
    assert "not a folder" in printed.err and printed.out == ""


@pytest.mark.parametrize("command", ["deploy", "export generalist"])
def test_no_command_writes_over_a_policy(popt, command):
    Path("policy.pt").write_text("weights")
    popt(*command.split(), "--out", "policy.pt", status=2)
    assert Path("policy.pt").read_text() == "weights"
