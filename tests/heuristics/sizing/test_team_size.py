import pytest
from hypothesis import given
from hypothesis import strategies as st

from envsim import load_task
from heuristics.pushers.teacher import Teacher
from heuristics.sizing.rule import ImpossibleJobError, by_rule
from heuristics.sizing.trials import by_trial


def team(most=1000, **changes):
    return by_rule(load_task("floor", changes), most).agents


@given(st.floats(0.5, 10), st.floats(0.2, 0.5), st.floats(1, 1.5))
def test_the_rule_beats_the_floor_and_never_gives_a_heavier_load_fewer_agents(mass, size, factor):
    agents = team(payload={"mass": mass, "size": size})
    assert agents * 1.0 > mass * 1.25 / 3
    assert team(payload={"mass": mass * factor, "size": size}) >= agents


@pytest.mark.parametrize(
    "harder",
    [
        {"payload": {"mass": 8, "size": 0.1}},
        {"payload": {"mass": 8, "friction": 0.6}},
        {"agents": {"capacity": 0.6}},
        {"agents": {"battery": [180, 900]}},
        {"agents": {"failure_share": 0.3}},
        {"max_steps": 250},
        {"arena": 6, "goal": {"x": 2.5}},
    ],
)
def test_each_hardship_takes_more_agents(harder):
    assert team(**{"payload": {"mass": 8}} | harder) > team(payload={"mass": 8})


def test_a_policy_that_goes_by_its_sensors_gets_more_agents_than_the_teacher():
    task = load_task("floor", {"payload.mass": 8})
    assert by_rule(task, 50, by_sensors=True).agents > by_rule(task, 50).agents


@pytest.mark.parametrize(
    ("changes", "most", "short"),
    [
        ({"payload": {"mass": 12}}, 4, "too few agents"),
        ({"payload": {"mass": 100, "size": 0.05}}, 1000, "too little room"),
        ({"agents": {"battery": 10}}, 1000, "too little battery"),
        ({"max_steps": 20}, 1000, "too little time"),
        ({"agents": {"failure_share": 1}}, 1000, "no agent is left"),
    ],
)
def test_an_impossible_job_is_refused_with_what_is_short(changes, most, short):
    with pytest.raises(ImpossibleJobError, match=short):
        team(most, **changes)


def test_the_rule_counts_only_the_capacities_of_the_agents_that_it_sends():
    assert team(agents={"capacities": [0.1, 0.1, 0.1, 0.1, 5]}) == 5


def test_the_rule_is_within_one_agent_of_the_measured_team():
    task = load_task("floor", {"payload.mass": 5, "max_steps": 300})
    assert abs(by_trial(task, Teacher(), 8, episodes=200).agents - by_rule(task, 8).agents) <= 1


def test_measuring_refuses_a_deadline_that_no_team_meets():
    with pytest.raises(ImpossibleJobError, match=r"1: 0.0%, 2: 0.0%, 3: 0.0%"):
        by_trial(load_task("floor", {"max_steps": 5}), Teacher(), 3, episodes=2)
