"""A robot's reading of its scan, its memory and its labels, on hand-worked cases."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from envsim import InputError
from envsim.geometry.vec import Vec
from experiments.config import load_config
from ippo.models.readings import NO_HIT, Scan
from ippo.models.tracking import Gaze, Memory, remember, sighting
from tests.learning import small_trainer
from tests.maps import OFFICE


def vec(x, y):
    return Vec(torch.tensor(float(x)), torch.tensor(float(y)))


NORTH = Gaze(vec(1, 2), vec(0, 1), torch.tensor(1.0))


@given(st.integers(200, 2000), st.floats(-math.pi, math.pi), st.sampled_from([-1, 1]))
def test_any_scanner_gives_the_range_at_an_angle(rays, angle_min, sense):
    increment, asked = sense * math.tau / rays, torch.linspace(-7, 7, 50)
    scan = Scan(2 + (angle_min + increment * torch.arange(rays)).sin(), angle_min, increment, 0.1, 8)
    assert torch.allclose(scan.along(asked), 2 + asked.sin(), atol=0.03)


def test_a_lost_ray_is_bridged_and_what_was_not_measured_is_no_hit():
    ranges = torch.ones(180)  # from -90 to 89 degrees
    ranges[90], ranges[100:106] = math.nan, torch.tensor([0, -math.inf, 0.05, math.inf, 9, math.nan])
    angles = torch.tensor([0.2, 10.5, 12.5, 14.5, 120, math.nan]).deg2rad()
    assert Scan(ranges, -math.pi / 2, math.radians(1), 0.1, 8).along(angles).tolist() == [1, *[NO_HIT] * 5]


def test_a_sighting_is_in_the_frame_of_the_gaze_and_needs_a_clear_view():
    assert sighting(NORTH, vec(0.8, 2.3)).tolist() == pytest.approx([0.3, 0.2, 1])
    assert not sighting(NORTH, vec(2, 2)).any()
    assert not sighting(NORTH._replace(is_clear=torch.tensor(0.0)), vec(1, 2)).any()


def test_a_track_starts_on_a_sure_detection_and_outlasts_a_few_misses():
    blank = Memory(*torch.zeros(len(Memory._fields)))
    assert remember(blank, NORTH, torch.tensor([0.3, 0.2, 0.5])).confidence == 0
    memory, confidences = remember(blank, NORTH, torch.tensor([0.3, 0.2, 20])), []
    assert [memory.payload_x, memory.payload_y] == pytest.approx([0.8, 2.3])
    for _ in range(10):
        memory = remember(memory, NORTH, torch.tensor([0, 0, -20.0]))
        confidences.append(memory.confidence > 0)
    assert confidences == [True] * 8 + [False] * 2


@pytest.mark.parametrize("learner", ["ppo", "dagger"])
def test_the_detector_learns_beside_either_learner(learner):
    task = {"task": "turtlebot3", "task.map": OFFICE, "task.lidar.rays": 36, "aids.phantoms": 0}
    trainer = small_trainer(task | {"learner": learner})
    before = [weights.clone() for weights in trainer.actor.detector.parameters()]
    trainer.iterate()
    assert not any(map(torch.equal, before, trainer.actor.detector.parameters(), strict=True))


@pytest.mark.parametrize(
    "changes",
    [{"learner": "maddpg"}, {"network.history": 2}, {"task.observation.charge": True}, {"network.scan_detail": True}],
)
def test_what_a_robots_policy_would_ignore_is_refused(changes):
    with pytest.raises(InputError, match="twist drive"):
        load_config("default", {"task": "turtlebot3"} | changes)
