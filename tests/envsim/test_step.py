"""The three pure functions, each alone."""

import pytest
import torch

from envsim.geometry.vec import Vec
from envsim.sensors import lidar
from envsim.step import advance, observe, score
from tests.scenes import BUILDS, same_states, started


@pytest.mark.parametrize("build", BUILDS)
def test_advancing_scoring_and_observing_some_envs_gives_what_the_env_gives_and_changes_nothing(build):
    env, actions, some = started(BUILDS[build], 5), torch.randn(5, 3, 2), [3, 1]
    env.step(actions)
    state, kept = env.state.select(some), env.state.select(some)
    scored = score(advance(env.world, state, Vec(*actions[some].permute(2, 1, 0))))
    step = env.step(actions)
    assert same_states(state, kept) and same_states(scored.state, step.final_state.select(some), atol=1e-6)
    assert torch.allclose(scored.reward.T, step.reward[some], atol=1e-5)
    assert torch.allclose(observe(env.world, scored.state).permute(2, 0, 1), step.obs[some], atol=1e-5)


def test_a_planner_rolls_out_physics_with_no_rays_no_rewards_and_no_resets(monkeypatch):
    env = started(envs=1, agents=1, changes={"max_steps": 2, "agents": {"capacity": 1, "x": -1, "y": 0}, "drag": 0})
    monkeypatch.delattr(lidar, "survey")
    state, forces = env.state.select([0, 0, 0]), torch.tensor([[-1.0, 0, 0.5]])
    for _ in range(4):
        state = advance(env.world, state, Vec(torch.zeros(1, 3), forces)).after
    assert state.agent_vel[:, 0, 1].tolist() == pytest.approx([-0.4, 0, 0.2])
    assert state.steps.tolist() == [4] * 3 and not state.reward_sums.any()
