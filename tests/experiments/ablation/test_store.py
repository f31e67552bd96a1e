"""Stored results count only for the code that made them."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envsim import InputError
from envsim.config.schema import build
from experiments.ablation import runner
from experiments.ablation.plan import plan
from experiments.ablation.store import Store
from experiments.ablation.study import Study
from experiments.origin import Origin
from experiments.source_code import PACKAGES, ROOT, SourceTree
from tests.experiments.commands import TINY

VARIANTS = [{"name": "ppo"}, {"name": "dagger", "config": "dagger"}, {"name": "scripted", "policy": "teacher"}]
TRIALS = plan(build(Study, {"seeds": 1, "variants": VARIANTS}))
STATEMENT, REMARK = "\nEDITED = True\n", '\n\n# A comment.\n"""A docstring."""\n'


@pytest.fixture
def source(tmp_path):
    """A copy of the code, to edit."""
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__", "*.pt"))
    return tmp_path


def append(path, text):
    path.write_text(path.read_text() + text)


def store_of(source=ROOT, stale=None):
    return Store(Path("out"), stale, SourceTree(source))


def begin_runs(store):
    for trial in TRIALS:
        if run := store.run_of(trial):
            run.folder.mkdir(parents=True)
            run.begin(trial.source, Origin(in_study=True, code=(store.code(trial.source).training,)))


@pytest.mark.parametrize(
    ("file", "text", "retrained", "evaluated"),
    [
        ("heuristics/pushers/teacher.py", STATEMENT, {"dagger"}, {"dagger", "scripted"}),
        ("ippo/learners/losses.py", STATEMENT, {"ppo", "dagger"}, {"ppo", "dagger"}),
        ("ippo/learners/gae.py", STATEMENT, {"ppo"}, {"ppo"}),
        ("envsim/physics/contacts.py", STATEMENT, {"ppo", "dagger"}, {"ppo", "dagger", "scripted"}),
        ("experiments/evaluation.py", STATEMENT, set(), {"ppo", "dagger", "scripted"}),
        ("envsim/physics/contacts.py", REMARK, set(), set()),
        ("ippo/learners/vdn.py", STATEMENT, set(), set()),
        ("ippo/memory.py", STATEMENT, set(), set()),
        ("experiments/ablation/report.py", STATEMENT, set(), set()),
    ],
    ids=lambda value: value if isinstance(value, str) and value.endswith(".py") else "",
)
def test_an_edit_outdates_what_depends_on_it_and_nothing_else(source, file, text, retrained, evaluated):
    before = store_of(source)
    begin_runs(before)
    append(source / file, text)
    after = store_of(source)
    assert {trial.variant for trial in TRIALS if after.run_of(trial) != before.run_of(trial)} == retrained
    assert {trial.variant for trial in TRIALS if after.result(trial) != before.result(trial)} == evaluated


@pytest.mark.slow
def test_undoing_an_edit_brings_the_runs_back_and_stale_ones_can_be_kept(source):
    first, trial = store_of(), TRIALS[0]
    begin_runs(first)
    append(source / "ippo/learners/losses.py", STATEMENT)
    kept = store_of(source, "keep")
    assert kept.run_of(trial) == first.run_of(trial) and kept.is_stale(trial)
    begin_runs(edited := store_of(source))
    assert store_of(source).run_of(trial) == edited.run_of(trial) != first.run_of(trial)
    assert store_of().run_of(trial) == first.run_of(trial) and not store_of().is_stale(trial)


def test_code_that_is_edited_during_a_study_files_no_result_under_the_old_codes_name(source):
    append(source / "heuristics/pushers/teacher.py", STATEMENT)
    (job,) = runner.pending_jobs(TRIALS[-1:], store_of(source), runner.Shard(number=0, total=1))
    with pytest.raises(InputError, match="edited since the study began"):
        runner._complete(job)


def results():
    return list(csv.DictReader(Path("out/reports/mine/results.csv").read_text().splitlines()))


@pytest.mark.slow
def test_a_teacher_that_never_moves_is_reported_as_such(source):
    Path("mine.yaml").write_text("{episodes: 2, variants: [{name: teacher, policy: teacher}]}")
    options = ["--study", "mine.yaml", "--out", "out", "--compile", "false", "--task.max_steps", "5"]

    def paper_return():
        subprocess.run([sys.executable, "-m", "experiments", "ablate", *options], check=True, cwd=source)
        return float(results()[0]["paper_return"])

    assert paper_return() != 0
    standing = "\n_act = Teacher.act\nTeacher.act = lambda *given: (0 * _act(*given)[0], given[-1])\n"
    append(source / "heuristics/pushers/teacher.py", standing)
    assert paper_return() == pytest.approx(0, abs=1e-4)
    assert len(list(Path("out/evaluations").iterdir())) == 2


@pytest.mark.slow
def test_a_run_that_did_not_record_its_code_is_used_and_marked_until_it_is_retrained(popt, run):
    old = shutil.copytree(run, Path("out/training/a/seed-0"))
    (old / "origin.json").unlink()
    Path("mine.yaml").write_text("{seeds: 1, episodes: 2, variants: [{name: a}]}")
    command = "ablate", "--study", "mine.yaml", "--recipe", "default", "--out", "out", *TINY
    printed = popt(*command)
    assert "0 runs to train" in printed.err and "(stale)" in printed.out
    assert results()[0]["stale"] == "True" and "Stale" in Path("out/reports/mine/report.html").read_text()
    assert "stale" not in popt(*command, "--stale", "retrain").out and (old / "policy.pt").exists()
    printed = popt(*command)
    assert "0 runs to train" in printed.err and results()[0]["stale"] == "False"
