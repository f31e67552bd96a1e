import csv
import json
from pathlib import Path

import pytest
import torch

from experiments.logs import read_rows
from ippo import load_policy
from tests.experiments.commands import TINY
from tests.own_code import NETWORKS, OPTIONS, SOURCE, written

CODE = "--code", "mine.py"
EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def trained(popt, forget_code):
    written()
    popt("train", *CODE, *TINY, *OPTIONS, *NETWORKS, "--out", "run")
    forget_code()


def test_a_run_logs_records_and_plays_with_its_code(trained, popt):
    row = read_rows(Path("run/metrics.csv"))[-1]
    assert row["reward/eastwards"] != 0 and row["episode/length"] == 4
    assert Path("run/code/mine.py").read_text() == SOURCE
    printed = popt("eval", "run", *CODE, "--episodes", 2).out
    assert "your observation 'recent'" in printed and "edited" not in printed
    popt("render", "run", *CODE, "--out", "a.mp4")
    assert load_policy("run").observation_size == 81 and Path("a.mp4").exists()


def test_without_its_code_a_run_says_what_is_missing_and_runs_none(trained, popt):
    Path("run/code/mine.py").write_text("open('ran', 'w')")
    for command in "eval run", "export run", "train --resume --out run", "train --config run/config.yaml":
        assert "Add --code mine.py" in popt(*command.split(), status=2).err
    assert "--code FILE.py" in popt("train", "--init", "run/policy.pt", status=2).err
    assert not Path("ran").exists()


def test_a_policy_plays_without_the_reward_that_trained_it(popt, forget_code):
    printed = popt("train", "--code", written(), *TINY, "--task.reward.eastwards", 1, "--out", "run")
    assert "No setting names your observation 'recent'" in printed.err
    forget_code()
    assert "your reward 'eastwards'" in popt("eval", "run", "--episodes", 1).out


def test_a_run_goes_on_after_an_edit_elsewhere_in_the_file_but_not_to_what_it_uses(trained, popt, forget_code):
    longer = "train", *CODE, "--resume", "--out", "run", "--ppo.iterations", 4
    written(SOURCE.replace("LONGEST = 4", "LONGEST = 5"))
    assert "termination 'tired' has been edited" in popt(*longer, status=2).err
    assert "'tired' (edited since)" in popt("eval", "run", *CODE, "--episodes", 1).out
    forget_code()
    written(SOURCE.replace("10 * ", "20 * ") + "# a note\n")
    popt(*longer)


def test_a_users_network_starts_alike_whatever_the_global_generator_holds(trained, popt):
    torch.manual_seed(99)
    popt("train", *CODE, "--config", "run/config.yaml", "--out", "again")
    torch.testing.assert_close(load_policy("again").state_dict(), load_policy("run").state_dict(), atol=0, rtol=0)


def test_a_users_policy_plays_and_teaches(popt):
    report = popt("eval", "Charge", "--code", written(), "--episodes", 2, "--task.max_steps", 5, "--json").out
    assert json.loads(report)[0]["paper_return"] > 0
    popt("train", *CODE, *TINY, "--learner", "dagger", "--teacher", "charge", "--out", "run")
    assert "your policy 'charge'" in popt("eval", "run", "--episodes", 1).out


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("import torch", "import torch,", "mine.py, line 2: SyntaxError"),
        ("step.actions.x", "step.action.x", "mine.py, line 14: AttributeError"),
        ("Charge(Policy)", "Charge", "must be a subclass of envsim.policy.Policy"),
    ],
)
def test_a_mistake_in_the_file_is_placed_in_one_line(popt, old, new, cause):
    printed = popt("train", "--code", written(SOURCE.replace(old, new)), *TINY, *OPTIONS, status=2).err
    assert cause in printed.splitlines()[-1] and "Traceback" not in printed


@pytest.mark.slow
def test_a_study_takes_every_kind_and_retrains_only_what_an_edit_touches(popt, forget_code):
    variants = [
        {"name": "plain"},
        {"name": "mine", "train": {"task.reward.eastwards": 1, "task.observation.recent": True, "learner": "greedy"}},
        {"name": "scripted", "policy": "charge", "test": {"termination.tired": True}},
    ]
    Path("study.yaml").write_text(json.dumps({"seeds": 1, "episodes": 4, "variants": variants}))
    command = "ablate", "--code", written(), "--study", "study.yaml", "--out", "out", *TINY
    assert "2 runs to train" in popt(*command).err
    forget_code()
    written(SOURCE.replace("actions.x *", "actions.y *"))
    assert "1 runs to train" in popt(*command).err


@pytest.mark.slow
def test_the_example_goes_from_its_term_to_a_report(popt):
    popt("ablate", "--code", EXAMPLES / "thrift.py", "--study", EXAMPLES / "thrift.yaml", "--seeds", 1, "--out", "out")
    plain, priced = csv.DictReader(Path("out/reports/thrift/summary.csv").read_text().splitlines())
    assert min(float(plain["success"]), float(priced["success"])) > 0.8 and plain["energy"] != priced["energy"]
    rows = read_rows(Path("out/training/priced-driving/seed-0/metrics.csv"))
    assert rows[-1]["reward/driving"] < -1
