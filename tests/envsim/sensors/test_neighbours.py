import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from envsim import make_env
from tests.scenes import scene


def test_a_scene_worked_by_hand():
    changes = {
        "observation": {"kind": "neighbours", "sensing_radius": 1},
        "obstacles.map": [{"at": [0, 0.5], "disc": 0.2}],
    }
    obs = scene("paper", [(-0.5, 0), (-0.5, 0.1), (-0.5, -1.4)], changes=changes).observe()[0, :, 6:].view(3, 5, 6)
    payload, teammate = [0.5, 0, 0, 0, 0.15 / math.sqrt(2), 1], [0, 0.1, 0, 0, 0.02, 2]
    assert obs[0].flatten().tolist() == pytest.approx(
        [*payload, *teammate, 0.5, 0.5, 0, 0, 0.1, 3] + [0] * 12, abs=1e-6
    )
    assert not obs[2].any()


@given(agents=st.integers(1, 20), places=st.integers(2, 8), seed=st.integers(0, 1000))
def test_teammates_are_the_nearest_within_the_radius(agents, places, seed):
    changes = {"observation": {"kind": "neighbours", "neighbours": places, "sensing_radius": 0.8}}
    env = make_env("paper", 2, agents, seed, compile=False, changes=changes)
    seen = env.reset()[1, 0, 12:].view(-1, 6)
    position = env.state.agent_pos[1].tolist()
    expected = sorted(gap for other in position[1:] if (gap := math.dist(position[0], other)) <= 0.8)[: places - 1]
    assert torch.linalg.norm(seen[seen[:, 5] > 0, :2], dim=-1).tolist() == pytest.approx(expected, abs=1e-5)
