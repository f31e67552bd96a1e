import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envsim import InputError, load_task
from envsim.config.schema import flatten, to_plain
from envsim.episodes import play_many
from heuristics.pushers.teacher import Teacher
from heuristics.sizing import domain, trials
from heuristics.sizing.domain import checked_task, unchecked
from heuristics.sizing.rule import by_rule, check_strong_enough
from heuristics.sizing.team import ImpossibleJobError
from heuristics.sizing.trials import by_trial, first_enough

MASSES = 1.5, 2.5, 4, 6, 7, 10, 14
DOCUMENTED_TEAMS = {0.15: [2, 2, 4, 6, 7, 10, 16], 0.28: [2, 2, 3, 5, 6, 8, 12], 0.45: [2, 2, 3, 5, 6, 8, 11]}


def job(**payload):
    return load_task(checked_task(), {"payload": payload})


@given(st.floats(0.5, 10), st.floats(0.2, 0.5), st.floats(1, 1.5))
def test_the_rule_beats_the_floor_and_never_gives_a_heavier_load_fewer_agents(mass, size, factor):
    agents = by_rule(job(mass=mass, size=size), 50).agents
    assert agents * 1.0 > mass * 1.25 / 3
    assert by_rule(job(mass=mass * factor, size=size), 50).agents >= agents


@pytest.mark.parametrize("size", DOCUMENTED_TEAMS)
def test_the_documented_jobs_go_by_rule(size):
    jobs = [job(mass=mass, size=size) for mass in MASSES]
    assert [unchecked(task, "teacher") for task in jobs] == [None] * len(jobs)
    assert [by_rule(task, 50).agents for task in jobs] == DOCUMENTED_TEAMS[size]


def test_a_policy_that_goes_by_its_sensors_gets_more_agents_than_the_teacher():
    assert by_rule(job(mass=8), 50, by_sensors=True).agents > by_rule(job(mass=8), 50).agents


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("drag", 0.05),
        ("dt", 0.05),
        ("max_steps", 2000),
        ("agents.radius", 0.15),
        ("agents.capacities", [1]),
        ("agents.battery", 300),
        ("agents.formation", "random"),
        ("obstacles.count", 1),
        ("lidar.sees_walls", True),
        ("payload.shape", "L"),
        ("payload.density", 30),
        ("payload.size", 0.2),
        ("payload.mass", 13),
        ("payload.mass", [2, 4]),
    ],
)
def test_a_setting_that_was_not_checked_is_named(key, value):
    assert unchecked(checked_task(), "generalist") is None
    assert unchecked(load_task(checked_task(), {key: value}), "generalist") == f"this {key}"


def test_a_setting_that_does_not_exist_yet_leaves_the_domain(monkeypatch):
    windy = job(mass=5)
    monkeypatch.setattr(domain, "to_plain", lambda task: flatten(to_plain(task)) | {"wind": 3 if task is windy else 0})
    assert unchecked(job(mass=5), "teacher") is None
    assert unchecked(windy, "teacher") == "this wind"


@pytest.mark.parametrize("policy", ["occlusion", "navigator", None])
def test_other_policies_are_outside_the_domain(policy):
    assert unchecked(checked_task(), policy) == "this policy"


def test_a_team_is_refused_only_if_it_is_too_weak_to_move_the_payload():
    with pytest.raises(ImpossibleJobError, match=r"too few agents.* 5 N.* 4 N"):
        check_strong_enough(job(mass=12), 4)
    check_strong_enough(job(mass=12), 6)
    assert by_rule(job(mass=12), 6) is None


@pytest.mark.slow
def test_the_strongest_team_that_is_refused_does_not_deliver():
    task = load_task(job(mass=12), {"agents.count": 5})
    with pytest.raises(ImpossibleJobError):
        check_strong_enough(task, 5)
    assert play_many(task, Teacher(), 16, seed=0).delivered.sum() < 8


@pytest.mark.slow
def test_the_rule_is_within_one_agent_of_the_measured_team():
    assert abs(by_trial(job(mass=5), Teacher(), 8, episodes=100).agents - by_rule(job(mass=5), 8).agents) <= 1


@given(st.sets(st.integers(1, 60), min_size=1).map(sorted), st.integers(1, 70))
def test_the_search_finds_the_first_size_that_is_enough_in_a_few_trials(sizes, needed):
    tried = []
    found = first_enough(sizes, lambda size: tried.append(size) or size >= needed)
    assert found == min((size for size in sizes if size >= needed), default=None)
    assert len(set(tried)) == len(tried) <= 2 * math.log2(len(sizes)) + 2


def test_measuring_refuses_a_deadline_that_no_team_meets_after_a_few_layouts_of_each():
    with pytest.raises(ImpossibleJobError, match=f"1: 0 of {trials.PILOT_LAYOUTS}, 2: 0 of .*, 3: 0 of"):
        by_trial(load_task("floor", {"max_steps": 5}), Teacher(), 3)


def test_measuring_goes_up_to_the_largest_team_that_fits():
    room_for_three = {"max_steps": 2, "agents": {"radius": 0.1, "x": -1.2, "y": [-0.25, 0.25]}}
    with pytest.raises(ImpossibleJobError, match=r"3: 0 of 2\.$"):
        by_trial(load_task("floor", room_for_three), Teacher(), 8, episodes=2)


def test_measuring_says_why_the_policy_can_play_no_team():
    with pytest.raises(InputError, match="does not steer"):
        by_trial(load_task("floor", {"goal.heading": 0}), Teacher(), 3)
