import math

import pytest
import torch

from envsim import make_env
from tests.scenes import drive, scene


def test_a_flat_battery_leaves_a_dead_body_that_can_be_pushed():
    changes = {"agents.battery": 2, "observation.charge": True, "drag": 0}
    env = scene("paper", [(-1, 1), (-0.7, 1)], changes=changes)
    assert drive(env, [(1, 0), (0, 0)], 1).obs[0, :, 78].tolist() == pytest.approx([1 - 0.5**0.5 / 2, 1])
    state = drive(env, [(1, 0), (0, 0)], 5).final_state
    assert state.energy.item() == pytest.approx(2)
    assert state.agent_vel[0, 0, 0] == pytest.approx(2 * math.sqrt(2) * 0.1)
    assert state.alive.tolist() == [[False, True]]
    assert drive(env, [(1, 0), (-1, 0)], 12).final_state.agent_vel[0, 0, 0] == pytest.approx(0, abs=1e-4)


def test_a_third_of_nine_agents_fail_within_their_window():
    changes = {"agents.failure_share": 0.3333, "agents.failure_steps": [3, 6]}
    env = make_env("paper", 32, 9, compile=False, changes=changes)
    env.reset()
    assert drive(env, (1, 0), 2).final_state.alive.all()
    before = drive(env, (1, 0), 4).final_state
    assert (before.alive.sum(1) == 6).all()
    assert len(before.alive.unique(dim=0)) > 10
    assert torch.allclose(drive(env, (1, 0), 1).final_state.energy - before.energy, torch.tensor(6 / math.sqrt(2)))


def test_delayed_actions_give_the_same_path_later():
    actions = torch.randn(6, 1, 1, 2)
    prompt, late = (scene("paper", [(-1, 0)], changes={"agents.delay": delay}) for delay in (0, 2))
    paths = [torch.stack([env.step(action).obs for action in actions]) for env in (prompt, late)]
    assert torch.equal(paths[0][:4], paths[1][2:])


def test_each_agent_can_have_its_own_capacity():
    env = scene("paper", [(-1, 0), (-1, 0.5), (-1, 1)], changes={"agents.capacities": [0.5, 2], "drag": 0})
    assert drive(env, (1, 0), 1).final_state.agent_vel[0, :, 0].tolist() == pytest.approx([0.05, 0.2, 0.05])


@pytest.mark.parametrize("direction", [1, -1])
def test_a_differential_drive_turns_before_it_can_go_sideways(direction):
    env = scene("paper", [(-1, 0)], changes={"agents.drive": "differential", "agents.turn_rate": 100})
    env.set_state(agent_heading=0)
    velocity = drive(env, (0.01, direction), 1).final_state.agent_vel[0, 0]
    assert math.degrees(math.atan2(velocity[1], velocity[0])) == pytest.approx(10 * direction, abs=0.01)
    assert drive(env, (0, direction), 30).final_state.agent_vel[0, 0].tolist() == pytest.approx(
        [0, 0.375 * direction], abs=1e-3
    )
