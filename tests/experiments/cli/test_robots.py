"""The commands, with wheeled robots on a map."""

import json

import pytest
import torch
from PIL import Image, ImageColor

from envsim.render.drawing import WALL
from tests.maps import OFFICE

JOB = "--task.map", OFFICE, "--pickup", "-0.7,0.1", "--goal", "0.6,0.3", "--size", 0.55, "--mass", 1.5
NEARBY = "--task.agents.distance", "[0.7, 1]", "--deadline", 300


@pytest.mark.slow
def test_deploy_sizes_the_team_in_mujoco_and_draws_the_map(popt):
    options = "--simulator", "mujoco", "--episodes", 2, "--max-agents", 2, "--rate", 0.5, "--json"
    report = json.loads(popt("deploy", "turtlebot3", *JOB, *NEARBY, *options).out)
    assert report["agents"] in (1, 2) and 1.05 / 0.22 < report["seconds"] < 30
    pixels = torch.tensor([colour for _, colour in Image.open("deploy.gif").convert("RGB").getcolors(256)])
    assert (pixels - torch.tensor(ImageColor.getrgb(WALL))).abs().amax(1).min() < 6


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["deploy", "turtlebot3", *JOB[:2], "--pickup", "1.55,-1.5"], "lie in a wall"),
        (["deploy", "turtlebot3", *JOB[:2], "--goal", "over there"], "--goal takes x and y"),
        (["eval", "generalist", "--task", "turtlebot3"], "commands a force"),
        (["eval", "turtlebot3", "--task", "floor"], "commands a speed and a turn rate"),
        (["eval", "turtlebot3", "--safe"], "safety filter"),
        (["eval", "reactive", "--task", "turtlebot3"], "use `teacher`"),
        (["eval", "generalist", "--simulator", "mujoco"], "robots on wheels"),
    ],
)
def test_what_does_not_fit_is_named(popt, command, message):
    assert message in popt(*command, "--episodes", 2, status=2).err
