"""The ROS 2 node, with real rclpy and no torch. `make test-all` sets up its environment."""

import json
import math
import os
import subprocess
from pathlib import Path

import pytest

from envsim.mujoco_backend.env import MujocoEnv
from experiments.robot.odometry import DeadReckoning, Stamped
from tests.maps import OFFICE
from tests.robots import GOAL, PICKUP, STARTS, Office

ROOT = Path(__file__).parents[3]
PYTHON = ROOT / ".venv-ros" / "bin" / "python"
ISOLATED = ["unshare", "--map-root-user", "--net"]


def test_odometry_carries_a_fix_on_from_the_time_that_it_was_for():
    poses = DeadReckoning()
    for time in range(4):
        poses.add_odometry(Stamped(time, 0.3 * time + 5j, 0))
    assert not poses.is_current
    poses.add_fix(Stamped(1, 10 + 10j, math.pi / 2))
    assert poses.is_current and poses.pose_at(3) == pytest.approx((10, 10.6, math.pi / 2))
    poses.add_odometry(Stamped(9, 2 + 5j, 0))
    assert not poses.is_current


@pytest.mark.slow
@pytest.mark.skipif(not PYTHON.exists(), reason="needs the ROS environment of `make test-all`")
def test_one_node_per_robot_delivers_the_box_in_mujoco(exported, tmp_path):
    office, count = Office(MujocoEnv), len(STARTS)
    job = f"policy:={exported}", f"map:={OFFICE}", f"pickup:={list(PICKUP)}", f"goal:={list(GOAL)}"
    command = [*ISOLATED, PYTHON, Path(__file__).with_name("ros_bridge.py"), str(count), *job]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "ROS_HOME": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as bridge:
        for tick in range(1000):
            is_silent = 30 <= tick < 40  # every sensor drops out for a second
            readings = None if is_silent else [[each.tolist() for each in office.sensors(k)] for k in range(count)]
            print(json.dumps([tick, readings]), file=bridge.stdin, flush=True)
            commands, statuses = zip(*json.loads(bridge.stdout.readline()), strict=True)
            if tick == 39:
                assert set(statuses) == {"stale"} and commands == ([0, 0],) * count
            if set(statuses) == {"arrived"}:
                break
            office.step(commands)
        last_words = json.loads(bridge.communicate(timeout=60)[0])
    assert set(statuses) == {"arrived"} and math.dist(office.box, GOAL) < 0.25
    assert last_words == [[[0, 0], 0]] * count  # each sends a stop as it ends, and exits cleanly
