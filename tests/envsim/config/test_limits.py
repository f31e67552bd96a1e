import itertools

import pytest
import torch
from torch.profiler import profile

from envsim import InputError, make_env
from envsim.config.limits import step_bytes
from tests.scenes import SHAPES, started

CLUTTERED = {"obstacles.count": 32, "lidar.rays": 1440}
POSTS = [{"at": [0.4, 0.09 * index - 1.4], "disc": 0.05} for index in range(32)]


def peak_bytes(work):
    with profile(profile_memory=True) as profiler:
        work()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("envs", "agents", "changes"),
    [
        (256, 3, CLUTTERED),
        (1024, 3, {"obstacles.map": POSTS, "lidar.rays": 8, "payload.shape": SHAPES}),
        (256, 3, {"lidar": {"rays": 1440, "noise": 0.01}, "observation.ray_classes": True}),
        (64, 100, {"dt": 0.002}),
    ],
    ids=["obstacles and rays", "obstacles and shapes", "rays and classes", "a crowd"],
)
def test_the_estimate_of_an_eager_step_is_above_its_peak_and_not_far(envs, agents, changes, without_shortcuts):
    env = started("floor", envs, agents, changes=changes)
    peak = peak_bytes(lambda: env.step(torch.ones(envs, agents, 2)))
    assert peak <= step_bytes(env.task, envs, eager=True) <= 4 * peak


def test_a_batch_that_fits_without_its_obstacles_and_rays_is_refused_with_them():
    assert make_env("floor", 200_000, compile=False).num_envs == 200_000
    with pytest.raises(InputError, match=r"200,000 envs of 3 agents would need about \d+ GiB"):
        make_env("floor", 200_000, compile=False, changes=CLUTTERED)
