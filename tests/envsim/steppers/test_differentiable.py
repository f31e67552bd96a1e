"""Against central differences of the ordinary env."""

import pytest
import torch

from envsim import make_env
from envsim.geometry.vec import Vec
from envsim.state import State
from envsim.step import advance
from heuristics.pushers.teacher import Teacher
from tests.maps import OFFICE

STEPS = 4
PUSHING = {"agent_pos": [[-0.19, 0.04], [-0.19, -0.03], [-0.5, 0.3]], "payload_pos": [0, 0], "goal_pos": [1, 0.5]}
CASES = {
    "paper": ("paper", {"payload.size": 0.3}),
    "floor": ("floor", {"payload": {"size": 0.3, "angle": 3, "mass": 0.5}, "lidar.sees_walls": True}),
    "wheels": ("paper", {"payload": {"shape": "disc", "turns": True}, "agents.drive": "differential"}),
}


def outputs(task, changes, actions, differentiable=False):
    env = make_env(task, len(actions[0]), compile=False, changes=changes, differentiable=differentiable)
    env.reset()
    env.set_state(**PUSHING, agent_vel=[0.1, 0], agent_capacity=1)
    if "agents.drive" in changes:
        env.set_state(agent_heading=0.1)
    steps = [env.step(each) for each in actions]
    state = steps[-1].final_state
    return torch.cat([sum(step.reward for step in steps) / 50, state.payload_pos, steps[-1].obs[:, 2]], 1)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "changes"), CASES.values(), ids=CASES)
def test_gradients_of_rewards_states_and_ranges_match_finite_differences(task, changes):
    generator, size = torch.Generator().manual_seed(0), 0.003
    actions = torch.tensor([0.6, 0.0]) + 0.3 * (torch.rand(STEPS, 1, 3, 2, generator=generator) - 0.5)
    direction = torch.randn(actions.shape, generator=generator) / 2
    ahead, behind = outputs(task, changes, torch.cat([actions + size * direction, actions - size * direction], 1))
    expected = (ahead - behind) / (2 * size)

    found = outputs(task, changes, actions.requires_grad_(), differentiable=True)[0]
    assert torch.equal(found, outputs(task, changes, actions.detach())[0])
    chosen = [*range(11), *(11 + (found[11:] < 2).nonzero()[:8, 0]).tolist()]  # then rays that hit something
    slopes = [(torch.autograd.grad(found[index], actions, retain_graph=True)[0] * direction).sum() for index in chosen]
    assert (expected[3:5].abs() > 1e-3).any() and (expected[chosen[11:]].abs() > 1e-3).any()
    torch.testing.assert_close(torch.stack(slopes), expected[chosen], atol=3e-4, rtol=0.05)


@pytest.mark.parametrize(
    ("task", "changes"),
    [
        ("floor", {"obstacles": {"count": 2, "moving": 1}, "agents": {"battery": 1, "delay": 1}}),
        ("floor", {"payload.shape": ["T", "disc"], "observation.kind": "neighbours", "agents.drive": "differential"}),
        ("turtlebot3", {"map": OFFICE, "goal.distance": [1, 2], "agents.count": 2}),
    ],
    ids=["obstacles", "shapes", "robots"],
)
def test_gradients_stay_finite_at_rest_and_across_a_reset(task, changes):
    env = make_env(task, 3, changes=changes | {"max_steps": 3}, differentiable=True)
    env.reset()
    actions = torch.randn(4, 3, env.num_agents, 2) * torch.tensor([0.0, 0.5, 5])[:, None, None]
    steps = [env.step(each) for each in actions.requires_grad_()]
    sum(step.reward.sum() + step.obs.sum() + step.final_obs.sum() for step in steps).backward()
    assert actions.grad.isfinite().all() and actions.grad.any()


@pytest.mark.slow
@pytest.mark.parametrize(("task", "shape"), [("paper", "square"), ("floor", "square"), ("floor", "triangle")])
def test_gradients_hold_in_most_scenes_of_a_team_at_work(task, shape):
    """The differences are taken in double precision, since contacts magnify rounding. A few still cross a kink."""
    env, teacher = make_env(task, 64, changes={"payload.shape": shape}, differentiable=True), Teacher()
    env.reset()
    memory = teacher.start(env)
    for _ in range(60):
        pushes, memory = teacher.act({"state": env.state}, memory)
        env.step(pushes)
    start = env.state

    def in_double(actions):
        state = State({name: rows.double() for name, rows in start.tensors.items()}, start.shapes)
        for each in actions:
            state = advance(env.world, state, Vec(*each.permute(2, 1, 0))).after
        return state.payload_vel.sum(-1)

    actions, direction = 0.9 * pushes.repeat(3, 1, 1, 1), torch.randn(3, 64, 3, 2, dtype=torch.float64)
    expected = (in_double(actions + 1e-5 * direction) - in_double(actions - 1e-5 * direction)) / 2e-5
    [env.step(each) for each in actions.requires_grad_()][-1].final_state.payload_vel.sum().backward()
    found, moves = (actions.grad * direction).sum((0, 2, 3)), expected.abs() > 1e-3
    assert moves.sum() > 30 and ((found / expected - 1).abs() < 0.01)[moves].float().mean() > 0.95


def test_detach_begins_a_new_graph():
    env, actions = make_env(differentiable=True), torch.full((2, 1, 3, 2), 0.5, requires_grad=True)
    env.reset()
    env.step(actions[0])
    env.detach()
    env.step(actions[1]).obs[..., 2].sum().backward()
    assert not actions.grad[0].any() and actions.grad[1].any()
