"""A twist drive and its sensors, against closed forms."""

import itertools
import math

import pytest
import torch

from envsim import make_env
from envsim.terms.observations import observation_layout
from tests.scenes import drive

PERFECT = {
    "map": None,
    "arena": 8,
    "agents": {"delay": 0, "acceleration": 100, "capacity": 8, "distance": None},
    "payload": {"shape": "square", "size": 0.6, "mass": 4, "friction": 3},
    "goal.distance": None,
    "lidar": {"noise": 0, "dropout": 0, "min_range": 0, "mount": 0, "rate": None, "teammate_radius": 0.035},
    "localisation": {"position_error": 0, "heading_error": 0, "odometry_error": 0},
}


def robots(places, changes=None, envs=1):
    """Facing +x, with a box of 12 N whose near face is at x = 1.7."""
    env = make_env({"base": "turtlebot3", **PERFECT}, envs, len(places), compile=False, changes=changes)
    env.reset()
    env.set_state(agent_pos=places, agent_heading=0, payload_pos=(2, 0), payload_angle=0, goal_pos=(-3, -3))
    return env


def field(env, name, obs=None):
    return (env.observe() if obs is None else obs)[..., observation_layout(env.task)[name]]


def test_a_steady_command_drives_a_circle():
    env, speed, turn_rate = robots([(0, 0)]), 0.11, 0.25 * math.radians(162.7)
    drive(env, (0.5, 0.25), 20)
    radius, angle = speed / turn_rate, 2 * turn_rate
    expected = [radius * math.sin(angle), radius * (1 - math.cos(angle)), angle]
    assert field(env, "pose")[0, 0].tolist() == pytest.approx(expected, abs=0.01)
    assert field(env, "twist")[0, 0].tolist() == pytest.approx([speed, turn_rate], abs=1e-3)


def test_speed_is_limited_by_acceleration_and_comes_after_the_delay():
    env = robots([(0, 0)], {"agents": {"acceleration": 0.5, "delay": 2}})
    speeds = [drive(env, (9, 0), 1).final_state.agent_vel[0, 0, 0].item() for _ in range(8)]
    assert speeds == pytest.approx([0, 0, 0.05, 0.1, 0.15, 0.2, 0.22, 0.22], abs=1e-3)


def test_one_robot_stalls_with_its_wheels_spinning_and_two_move_the_box():
    one, two = robots([(1.5, 0)]), robots([(1.5, 0.12), (1.5, -0.12)])
    assert drive(one, (1, 0), 30).final_state.payload_pos[0, 0] == pytest.approx(2, abs=0.01)
    assert field(one, "twist")[0, 0, 0] == pytest.approx(0.22, abs=1e-3)
    assert drive(two, (1, 0), 30).final_state.payload_pos[0, 0] == pytest.approx(2 + 0.66 - 0.095, abs=0.04)


def test_the_scan_turns_with_the_robot_and_starts_at_the_mount():
    env = robots([(0, 0), (0, 1)], {"lidar.mount": -0.03})
    ranges = field(env, "ranges")[0, 0]
    assert [ranges[0], ranges[90]] == pytest.approx([1.73, 1 - 0.035], abs=1e-3)
    env.set_state(agent_heading=math.pi / 2)
    assert field(env, "ranges")[0, 0, 270] == pytest.approx(1.7, abs=1e-3)


def test_what_is_too_near_or_out_of_view_reads_as_no_hit():
    env = robots([(1.59, 0), (1.0, 0)], {"lidar": {"min_range": 0.12, "field_of_view": 180}})
    ranges = field(env, "ranges")[0, 0]
    assert [ranges[0], ranges[45], ranges[180]] == pytest.approx([3.5, 0.11 * math.sqrt(2), 3.5], abs=1e-3)


def test_a_slow_scanner_repeats_its_scan_with_the_pose_of_its_time():
    env = robots([(0, 0)], {"lidar": {"rate": 5, "noise": 0.01}})
    seen = [drive(env, (1, 0), 1).obs for _ in range(5)]
    for name in "ranges", "scan_pose":
        values = [field(env, name, obs) for obs in seen]
        assert [torch.equal(a, b) for a, b in itertools.pairwise(values)] == [False, True, False, True]


def test_the_believed_pose_drifts_slowly_and_keeps_its_spread():
    env = robots([(0, 0)], {"localisation": {"position_error": 0.1, "heading_error": 5}, "lidar.rays": 4}, envs=1000)
    first, last = field(env, "pose")[:, 0], field(env, "pose", drive(env, (0, 0), 30).obs)[:, 0]
    assert last.std(0).tolist() == pytest.approx([0.1, 0.1, math.radians(5)], rel=0.08)
    assert torch.corrcoef(torch.stack([first[:, 0], last[:, 0]]))[0, 1] == pytest.approx(math.exp(-0.3), abs=0.06)
