import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from envsim.episodes import Episodes
from experiments.cli import deploy
from experiments.evaluation import Evaluation
from experiments.statistics import wilson_interval
from heuristics.sizing.team import Team
from ippo.io import checkpoints
from tests.learning import random_actor

MEASURED_TEAM = 9


@pytest.fixture
def planned(popt, monkeypatch):
    """Deploys without playing. Returns the report, the task that it is of, and the rate that was measured for."""

    def call(options, ruled_success=1.0):
        seen = SimpleNamespace(rate=None)

        def by_trial(task, policy, max_agents, rate, *_):
            seen.rate = rate
            return Team(MEASURED_TEAM, "")

        def evaluate(task, policy, episodes, seed, device, simulator):
            seen.task, success = task, ruled_success if seen.rate is None else 1.0
            interval = wilson_interval(round(success * episodes), episodes)
            return Evaluation(task.agents.count, episodes, seed, success, interval, 100, 100, 0, 100)

        monkeypatch.setattr(deploy, "by_trial", by_trial)
        monkeypatch.setattr(deploy, "evaluate", evaluate)
        monkeypatch.setattr(deploy, "render", lambda *_, simulator: None)
        seen.report = json.loads(popt("deploy", "--json", *shlex.split(options)).out)
        return seen

    return call


@pytest.mark.parametrize(("options", "agents"), [("", 3), ("--mass 6 --size 0.4", 6), ("teacher --mass 14", 12)])
def test_a_checked_job_goes_by_rule(planned, options, agents):
    plan = planned(options)
    assert plan.rate is None and plan.report["agents"] == agents


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--measure", "--measure"),
        ("--task.drag 0.05", "drag"),
        ("--deadline 250", "max_steps"),
        ("--safe", "--safe"),
        ("occlusion", "this policy"),
        ("--mass 100", "payload.mass"),
        ("--mass 6 --max-agents 4", "more than the 4 agents at hand"),
    ],
)
def test_any_other_job_is_measured_and_says_why(planned, options, cause):
    report = planned(options).report
    assert report["agents"] == MEASURED_TEAM and cause in report["reasoning"]


def test_a_rate_takes_effect_without_measure(planned):
    assert planned("--rate 0.99").rate == 0.99


def test_the_rule_is_overruled_if_its_team_falls_short(planned):
    report = planned("", ruled_success=0.8).report
    assert (report["agents"], report["success"]) == (MEASURED_TEAM, 1) and "only 80.0%" in report["reasoning"]


def test_the_rule_is_overruled_even_if_its_team_falls_just_short(planned):
    assert planned("", ruled_success=0.94).report["agents"] == MEASURED_TEAM


@pytest.fixture
def lucky_search(monkeypatch):
    """Teams of 3 or more deliver every layout of the search, but it takes 5 to deliver those of the report."""

    def play_many(task, policy, episodes, seed, *_, **__):
        share = 1 if task.agents.count >= (5 if seed == 0 else 3) else 0.65
        return Episodes(torch.arange(episodes) < share * episodes, *torch.ones(2, episodes), torch.ones(episodes, 4), 0)

    monkeypatch.setattr("heuristics.sizing.trials.play_many", play_many)
    monkeypatch.setattr("experiments.evaluation.play_many", play_many)
    monkeypatch.setattr(deploy, "render", lambda *_, simulator: None)
    return "deploy", "teacher", "--episodes", 20, "--rate", 0.9


def test_a_team_that_passed_the_search_by_luck_is_not_picked(popt, lucky_search):
    printed = popt(*lucky_search, "--max-agents", 8).out
    assert printed.count("Team:") == 1 and "Team: 5." in printed and "team of 4 delivered only 65.0%" in printed


def test_a_job_is_refused_if_no_report_reaches_the_rate(popt, lucky_search):
    printed = popt(*lucky_search, "--max-agents", 4, status=2)
    assert not printed.out and printed.err.count("\n") == 1 and "team of 4 delivered only 65.0%" in printed.err


@pytest.mark.parametrize("name", ["mine.pt", "generalist"])
def test_a_policy_of_ones_own_keeps_its_robots_and_is_measured(planned, name):
    actor = random_actor({"task": {"base": "floor", "arena": 6, "agents": {"radius": 0.15, "capacity": 5}}})
    checkpoints.save(Path(name), actor)
    plan = planned(f"{name} --mass 6")
    assert (plan.task.agents.radius, plan.task.arena) == (actor.task.agents.radius, actor.task.arena)
    assert plan.task.payload.mass == (6, 6) and "this policy" in plan.report["reasoning"]


@pytest.mark.parametrize("obstacles", ["{map: [{at: [0.4, 1], disc: 0.2}]}", "{count: 3, moving: 2}"])
def test_no_obstacles_means_none(planned, obstacles):
    Path("task.yaml").write_text(f"base: floor\nobstacles: {obstacles}")
    assert planned("--task task.yaml").task.obstacles.total
    plan = planned("--task task.yaml --obstacles 0")
    assert plan.task.obstacles.total == 0 and plan.report["policy"] == "generalist"


def test_the_team_is_spaced_evenly_unless_the_user_says_otherwise(planned):
    Path("task.yaml").write_text("base: floor\nagents.formation: random")
    options = "", "--task floor", "--task task.yaml", "--task.agents.formation random"
    assert [planned(words).task.agents.formation for words in options] == ["even", "even", "random", "random"]


def test_a_mass_wins_over_the_density_of_a_file(planned):
    Path("task.yaml").write_text("base: floor\npayload.density: 100")
    payload = planned("--task task.yaml --mass 2").task.payload
    assert payload.mass_range(payload.outlines[0]) == (2, 2)


@pytest.mark.parametrize(
    ("option", "setting"),
    [
        ("--mass 2", "--task.payload.mass 3"),
        ("--mass 2", "--task.payload.density 3"),
        ("--size 0.2", "--task.payload.size 0.3"),
        ("--deadline 9", "--task.max_steps 8"),
        ("--obstacles 1", "--task.obstacles.count 2"),
        ("--obstacles 0", "--task.obstacles.map '[{at: [0, 1], disc: 0.2}]'"),
    ],
)
def test_two_ways_to_say_one_thing_are_refused(popt, option, setting):
    said = popt("deploy", *shlex.split(f"{option} {setting}"), status=2).err
    assert f"{option.split()[0]} clashes with {setting.split()[0]}" in said


@pytest.mark.slow
def test_fewer_agents_than_the_rule_wants_are_found_to_do_the_job(popt):
    options = "--mass 6 --size 0.4 --max-agents 5 --episodes 20 --json"
    report = json.loads(popt("deploy", *options.split()).out)
    assert report["agents"] <= 5 and report["success"] >= 0.8 and "Measured" in report["reasoning"]
