import math

import pytest

from tests.scenes import drive, scene

POSE = {"goal.x": 1, "goal.y": 0, "goal.radius": 0.1, "goal.heading": 30}
ICE = {"drag": 0, "payload.friction": 0}


def at_the_goal(degrees=30, changes=None):
    return scene("floor", [(-1, 0)], payload=(1, 0), angle=math.radians(degrees), changes=POSE | (changes or {}))


def steps_to_delivery(env, most):
    return next((steps for steps in range(1, most + 1) if drive(env, (0, 0), 1).success), None)


@pytest.mark.parametrize(
    ("degrees", "symmetry", "delivered"),
    [(40, 1, True), (10, 1, False), (400, 1, True), (130, 1, False), (130, 4, True)],
)
def test_a_goal_can_ask_for_a_heading(degrees, symmetry, delivered):
    step, wanted = drive(at_the_goal(degrees, {"goal.symmetry": symmetry}), (0, 0), 5), math.radians(30 * symmetry)
    assert step.terminated.item() == delivered
    assert step.final_obs[0, 0, 78:].tolist() == pytest.approx([math.cos(wanted), math.sin(wanted)], abs=1e-6)


@pytest.mark.parametrize(("dt", "steps"), [(0.02, 25), (0.1, 5), (0.2, 3), (1, 1)])
def test_a_pose_counts_after_half_a_second_at_rest(dt, steps):
    assert steps_to_delivery(at_the_goal(changes={"dt": dt}), 30) == steps


@pytest.mark.parametrize(
    ("speed", "degrees_per_second", "steps"), [(0.009, 0, 5), (0.011, 0, None), (0, -2.9, 5), (0, -3.1, None)]
)
def test_at_rest_is_under_1_cm_and_3_degrees_per_second(speed, degrees_per_second, steps):
    env = at_the_goal(changes=ICE)
    env.set_state(payload_vel=(0, speed), payload_spin=math.radians(degrees_per_second))
    assert steps_to_delivery(env, 10) == steps


def test_spinning_through_the_window_does_not_count():
    env = at_the_goal(10, ICE)
    env.set_state(payload_spin=math.radians(20))  # a second and a half within 15 degrees
    assert steps_to_delivery(env, 20) is None
    assert math.degrees(env.state.payload_angle) == pytest.approx(50, abs=0.1)


def test_a_nudge_starts_the_half_second_again():
    env = at_the_goal()
    assert steps_to_delivery(env, 4) is None
    env.set_state(payload_vel=(0.02, 0))  # the floor stops it within the step
    assert steps_to_delivery(env, 10) == 6
