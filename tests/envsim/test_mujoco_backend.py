"""MuJoCo's physics behind the env's interface, against closed forms and our own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from envsim import Env, InputError, load_task
from envsim.mujoco_backend.env import MujocoEnv
from envsim.mujoco_backend.model import solid_rectangles
from tests.maps import OFFICE
from tests.scenes import drive

TASK = {"base": "turtlebot3", "map": OFFICE, "lidar.rays": 8, "agents": {"capacity": 8, "delay": 0}}


def placed(simulator, agents, changes=None):
    box = {"payload": {"shape": "square", "size": 0.6, "mass": 4, "friction": 3}, "agents.count": len(agents)}
    env = simulator(load_task(load_task(TASK, box), changes), 1, compile=False)
    env.reset()
    env.set_state(agent_pos=agents, agent_heading=0, payload_pos=(0, -1), payload_angle=0, goal_pos=(4, 0))
    return env


@given(arrays(bool, (5, 6)))
def test_rectangles_cover_each_solid_cell_once(solid):
    covered = np.zeros(solid.shape, int)
    for left, bottom, right, top in solid_rectangles(solid):
        covered[left:right, bottom:top] += 1
    assert np.array_equal(covered, solid)


def test_a_free_robot_drives_as_it_does_in_our_physics():
    theirs, ours = (drive(placed(each, [(-1, 1)]), (0.6, 0.2), 25).final_state for each in (MujocoEnv, Env))
    assert theirs.agent_pos[0, 0].tolist() == pytest.approx(ours.agent_pos[0, 0].tolist(), abs=0.03)
    assert theirs.agent_heading.item() == pytest.approx(ours.agent_heading.item(), abs=0.1)


@pytest.mark.parametrize("shape", ["square", "T", "disc"])
def test_one_robot_cannot_move_a_box_of_one_and_a_half_times_its_traction(shape):
    env = placed(MujocoEnv, [(-0.45, -1)], {"payload.shape": shape})
    assert drive(env, (1, 0), 25).final_state.payload_pos[0, 0] < 0.06


def test_two_push_it_as_far_as_the_wall():
    env = placed(MujocoEnv, [(-0.45, -0.88), (-0.45, -1.12)])
    assert drive(env, (1, 0), 110).final_state.payload_pos[0, 0] == pytest.approx(1.2, abs=0.03)


def test_a_task_without_wheels_is_refused():
    with pytest.raises(InputError, match="drive twist"):
        MujocoEnv(load_task("floor"), 1).reset()
