"""The Driver, through the exported file: it delivers, takes any scanner, and stops when it should."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from envsim import InputError
from envsim.mujoco_backend.env import MujocoEnv
from experiments.robot import Driver
from tests.maps import OFFICE
from tests.robots import GOAL, PICKUP, Office

pytestmark = pytest.mark.slow  # the export


@pytest.fixture(scope="module")
def readings():
    return Office().sensors(0)


def started(exported, map=OFFICE, pickup=PICKUP, goal=GOAL):
    driver = Driver(exported, map=map)
    driver.start(pickup=pickup, goal=goal)
    return driver


def after_looking(driver, *readings, **keywords):
    return [driver(*readings, **keywords) for _ in range(12)][-1]


def play(office, team, until, steps=900):
    for _ in range(steps):
        office.step([driver(*office.sensors(index)) for index, driver in enumerate(team)])
        if all(driver.status == until for driver in team):
            return
    pytest.fail(f"the box is at {office.box}, and the robots are {[driver.status for driver in team]}")


def test_a_team_brings_its_box_past_a_second_one_through_a_door_in_mujoco_and_stops(exported):
    office = Office(MujocoEnv, {"obstacles": {"count": 1, "size": 0.55}})
    office.env.set_state(obstacle_pos=(-0.3, 1.45))
    play(office, [started(exported) for _ in range(5)], "arrived")
    assert math.dist(office.box, GOAL) < 0.25


def test_it_gives_up_at_the_end_of_the_route_and_leaves_another_box_alone(exported):
    office = Office(agents=[(-1.9, -0.6)], box=(-0.4, 1.5))
    play(office, [driver := started(exported)], "box_not_found")
    assert driver(*office.sensors(0)) == (0, 0) and office.box == pytest.approx([-0.4, 1.5], abs=1e-3)


def test_it_sees_the_box_where_it_is(exported, readings):
    driver = started(exported)
    after_looking(driver, *readings)
    assert driver.status == "pushing" and driver.box == pytest.approx((-0.6, 0.2), abs=0.15)


@pytest.mark.parametrize(
    "rewritten",
    [
        lambda r: (np.nan_to_num(r, posinf=0).tolist(), {}),
        lambda r: (np.where(np.isinf(r), np.nan, r).astype(np.float32), {}),
        lambda r: (np.where(np.isinf(r), 65.535, r), {"range_max": 3.5}),
        lambda r: (np.roll(r, 180), {"angle_min": -math.pi, "angle_increment": math.tau / 360}),
        lambda r: (r[::-1], {"angle_min": -math.tau / 360, "angle_max": -math.tau}),
        lambda r: (np.roll(r.repeat(3), -1), {}),
    ],
    ids=["zeros", "NaN", "beyond the range", "from behind", "clockwise", "dense"],
)
def test_one_scan_in_any_form_gives_one_command(exported, readings, rewritten):
    ranges, keywords = rewritten(readings[0])
    expected = after_looking(started(exported), *readings)
    assert after_looking(started(exported), ranges, *readings[1:], **keywords) == pytest.approx(expected, abs=0.02)


def test_a_map_whose_origin_is_far_away_gives_the_same_command(exported, readings):
    shift, described = np.array([500_000, 4_000_000]), yaml.safe_load(Path(OFFICE).read_text())
    moved = {
        "image": str(Path(OFFICE).with_name("map.pgm")),
        "origin": [*(described["origin"][:2] + shift).tolist(), 0],
    }
    Path("far.yaml").write_text(yaml.safe_dump(described | moved))
    far, (ranges, pose, twist) = started(exported, "far.yaml", PICKUP + shift, GOAL + shift), readings
    expected = after_looking(started(exported), *readings)
    assert after_looking(far, ranges, pose + np.append(shift, 0), twist) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({"pose": (0, math.nan, 0)}, "pose_not_finite"),
        ({"twist": (math.inf, 0)}, "pose_not_finite"),
        ({"pose": (90, 0, 0)}, "no_route"),
        ({"age": 0.6}, "stale"),
        ({"age": math.nan}, "stale"),
        ({"ranges": []}, "scanner_failed"),
        ({"ranges": np.zeros(360)}, "scanner_failed"),
        ({"ranges": np.full(360, np.inf)}, "scanner_failed"),
        ({"angle_increment": 0}, "scanner_failed"),
    ],
)
def test_it_stops_for_a_fault_and_goes_on_once_that_is_over(exported, readings, fault, status):
    driver, good = started(exported), dict(zip(("ranges", "pose", "twist"), readings, strict=True))
    assert driver(**good | fault) == (0, 0) and driver.status == status
    assert any(after_looking(driver, **good)) and driver.status == "pushing"


def test_a_scan_that_stays_the_same_while_the_robot_moves_is_a_failure(exported, readings):
    driver, (ranges, pose, twist) = started(exported), readings
    commands = [driver(ranges, pose + np.array([0.02 * call, 0, 0]), twist) for call in range(12)]
    assert any(commands[1]) and commands[-1] == (0, 0) and driver.status == "scanner_failed"


@given(arrays(float, st.integers(0, 40)), st.tuples(st.floats(-2, 1), st.floats(-1, 1), st.floats()), arrays(float, 2))
def test_no_readings_make_it_exceed_the_limits(exported, ranges, pose, twist):
    speed, turn_rate = after_looking(started(exported), ranges, pose, twist)
    assert abs(speed) <= 0.22 and abs(turn_rate) <= 2.84


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"goal": (1.55, -1.5)}, r"goal \(1.55, -1.5\) lies in a wall"),
        ({"pickup": (math.nan, 0)}, "finite"),
        ({"pickup": "here"}, "2 numbers"),
        ({"box": (1.3, 1.3)}, "no route between pickup and goal"),
    ],
)
def test_a_bad_job_is_refused_and_ends_the_one_before(exported, readings, job, message):
    driver = started(exported)
    with pytest.raises(InputError, match=message):
        driver.start(**{"pickup": PICKUP, "goal": GOAL} | job)
    assert driver(*readings) == (0, 0) and driver.status == "idle"


def test_it_imports_no_torch(exported):
    program = (
        "import sys; from experiments.robot import Driver; Driver(*sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, exported, OFFICE], check=True, cwd=Path(__file__).parents[3])
