import csv
import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from envsim import InputError
from envsim.config.schema import build, flatten, to_plain
from experiments import workers
from experiments.ablation.plan import plan
from experiments.ablation.results import costs_of
from experiments.ablation.study import Study, load_study
from experiments.config import Config, load_config
from experiments.runs import Run
from ippo import load_policy
from tests.experiments.commands import TINY

STUDY = """
title: <b>Mine</b>
seeds: 2
episodes: 4
sweep_episodes: 2
variants:
  - name: =1+1 <i>$x$
  - {name: same run, test: {lidar.dropout: 1}, sweeps: false}
  - {name: scripted, policy: teacher}
sweeps:
  - {setting: agents.count, values: [1, 2], pictured: 2}
"""
FINISHED = """
episodes: 8
variants:
  - {name: Мои の, runs: runs/tiny*}
  - {name: shipped, runs: generalist, test: {max_steps: 6}}
"""
TABLES = "results", "summary", "curves", "differences"


def configs(name, recipe="default"):
    trials = plan(load_study(name)[1], recipe)
    return {trial.variant: trial.source for trial in trials if trial.seed == 0}


def differences(sources):
    flat = [flatten(to_plain(config)) for config in sources.values()]
    return {key for key in flat[0] if any(other[key] != flat[0][key] for other in flat)}


@pytest.mark.parametrize("recipe", ["default", "table1", "floor"])
def test_the_papers_studies_vary_only_what_they_claim_to(recipe):
    observability, reward = configs("observability", recipe), configs("reward", recipe)
    assert differences(observability) == {"task.observation.kind"}
    assert not any(c.network.goal_frame or c.aids.phantoms for c in observability.values())
    assert differences(reward) == {"task.reward.goal_shaping", "task.reward.package_shaping"}
    assert configs("scale", recipe)["PoPT, plain"] == observability["PoPT, plain"]


def test_each_method_is_its_preset_at_the_recipes_budget():
    methods = configs("methods")
    assert methods["VDN"] == load_config("vdn") and methods["GNN"] == load_config("gnn")
    shorter = plan(load_study("methods")[1], load_config("floor", {"ppo.iterations": 7}))
    assert {(trial.source.ppo.iterations, trial.task.payload.turns) for trial in shorter} == {(7, True)}


def test_costs_come_from_the_curves_and_the_actor(run):
    curve = {"frames": np.array([10, 20, 30]), "seconds": np.array([1, 2, 3])}
    rates = {0: [np.nan, 0.9, 0.95], 1: [0.1, 0.5, 0.89]}
    curves = {"a": {seed: curve | {"episode/delivery_rate": np.array(rate)} for seed, rate in rates.items()}}
    trials = plan(build(Study, {"variants": [{"name": "a"}], "seeds": 2}), Config())
    store = SimpleNamespace(run_of=lambda trial: Run(run))
    parameters = (load_policy(run).input_size + 1) * 16 + (16 + 1) * 2
    assert costs_of(trials, store, curves) == [("a", 0, parameters, 20, 2, 3), ("a", 1, parameters, None, None, 3)]


@pytest.mark.parametrize(
    ("train", "cause"),
    [({"ppo.iterations": 9}, "equal budgets"), ({"task.observation.kind": "full_state"}, "exactly 3 agents")],
)
def test_a_study_that_cannot_work_is_refused_before_any_training(train, cause):
    variants, sweep = [{"name": "a"}, {"name": "b", "train": train}], {"setting": "agents.count", "values": [3, 5]}
    with pytest.raises(InputError, match=cause):
        plan(build(Study, {"variants": variants, "sweeps": [sweep]}), Config())


@pytest.mark.slow
def test_a_users_study_shares_runs_reports_and_carries_on(popt):
    Path("mine.yaml").write_text(STUDY)
    command = "ablate", "--study", "mine.yaml", "--out", "out", *TINY
    assert "2 runs to train" in popt(*command).err
    report = Path("out/reports/mine")
    assert {path.suffix for path in report.iterdir()} == {".html", ".png", ".svg", ".pdf", ".gif", ".csv"}
    page = (report / "report.html").read_text()
    assert "<b>" not in page and "<i>" not in page and "&lt;b&gt;Mine" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    rows = list(csv.DictReader((report / "results.csv").read_text().splitlines()))
    assert len(rows) == 2 * 3 + 2 + 3 and rows[0]["variant"] == "'=1+1 <i>$x$"

    first, second = sorted(Path("out/training").glob("*/seed-*"))
    kept = (first / "policy.pt").stat().st_mtime_ns
    (second / "evaluation.json").unlink()
    (second / "checkpoint.pt").write_bytes(b"oops")
    printed = popt(*command, "--seeds", 3, status=1)
    assert "2 runs to train" in printed.err and "seed 1: cannot load" in printed.err
    assert "Failed" in (report / "report.html").read_text()
    assert (first / "policy.pt").stat().st_mtime_ns == kept and (first.parent / "seed-2/policy.pt").exists()


@pytest.mark.slow
def test_finished_runs_are_compared_as_they_are_and_left_alone(run, popt):
    popt("train", *TINY, "--seed", 4, "--out", "runs/tiny too")
    Path("done.yaml").write_text(FINISHED, "utf-8")
    before = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}
    printed = popt("ablate", "--study", "done.yaml", "--out", "out")
    assert "0 runs to train" in printed.err and "for shipped: floor" in printed.out
    assert before == {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}
    rows = {
        name: [*csv.DictReader(Path(f"out/reports/done/{name}.csv").read_text("utf-8").splitlines())] for name in TABLES
    }
    assert [row["seed"] for row in rows["results"]] == ["0", "4", "0"] and rows["curves"][0]["frames"] == "0.0"
    assert float(rows["results"][0]["energy_all"]) == json.loads(Run(run).evaluation.read_text())["energy_all"]
    assert rows["results"][0]["energy"] == "" and float(rows["summary"][0]["success_high"]) > 0.2
    ours, theirs = (float(row["energy_all"]) for row in rows["summary"])
    assert float(rows["differences"][0]["energy_all"]) == pytest.approx(theirs - ours)
    assert "Мои の" in Path("out/reports/done/curves.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("variant", "cause"),
    [
        ({"runs": "nowhere"}, "not a run folder"),
        ({"runs": ["generalist", "navigator"]}, "differ in their task"),
        ({"runs": "generalist", "train": {"ppo.epochs": 3}}, "not trained"),
    ],
)
def test_finished_runs_that_cannot_be_a_variant_are_refused(variant, cause):
    with pytest.raises(InputError, match=cause):
        plan(build(Study, {"variants": [{"name": "a", **variant}]}))


def test_a_worker_that_dies_takes_no_other_with_it():
    assert dict(workers.run_all(os._exit, [7], 2)) == {7: "its process ended with code 7"}
    failures = dict(workers.run_all(os.mkdir, ["no/such/parent", "fine"], 1))
    assert "FileNotFoundError" in failures["no/such/parent"] and failures["fine"] is None
