"""Which policy plays which task, and that the user is told."""

import json
import shutil
from pathlib import Path

import pytest

from envsim import load_task
from experiments.policies import policy_and_task

STOPPED_RUN = Path(__file__).parents[1] / "fixtures/format-1"
BRIEF = "--episodes", 1, "--task.max_steps", 2


def test_eval_and_render_name_the_policy_and_the_task(popt, run):
    names = "Policy: runs/tiny, the latest run\nTask: paper, with max_steps 6\n"
    assert popt("eval", "--episodes", 1).out.endswith(names) and popt("render").out.endswith(names)
    Path("heavy.yaml").write_text("base: floor\ndrag: 0.5")
    printed = popt("eval", "teacher", "--task", "heavy.yaml", *BRIEF, "--json")
    assert printed.err.endswith("Policy: teacher\nTask: heavy.yaml (floor, with max_steps 2, drag 0.5)\n")
    assert len(json.loads(printed.out)) == 1


@pytest.mark.parametrize("source", ["latest", "runs/stopped", "runs/stopped/checkpoint.pt"])
def test_an_unfinished_run_is_said_to_be(popt, source):
    shutil.copytree(STOPPED_RUN, "runs/stopped")
    assert "unfinished: 2 of 3 iterations" in popt("eval", source, *BRIEF).out


def test_the_checkpoint_of_a_finished_run_is_not(popt, run):
    assert "unfinished" not in popt("eval", run / "checkpoint.pt", *BRIEF).out


@pytest.mark.parametrize("task", ["paper", load_task("paper")], ids=["named", "loaded"])
def test_a_policy_takes_its_sensors_to_another_task(task):
    assert policy_and_task("navigator", task)[1] == load_task("paper", {"observation.ray_classes": True})


def test_the_sensors_that_a_task_file_sets_count_or_are_refused(popt, run):
    Path("coarse.yaml").write_text("lidar.rays: 36")
    assert "ranges (36)" in popt("eval", "--task", "coarse.yaml", *BRIEF, status=2).err
    Path("walled.yaml").write_text("lidar.sees_walls: true")
    assert policy_and_task("latest", "walled.yaml")[1].lidar.sees_walls
