import math

import pytest
import torch

from envsim import InputError, make_env
from envsim.terms.observations import observation_layout
from tests.scenes import chase, drive, scene


def started(task="paper", envs=4, agents=3, seed=0, **changes):
    env = make_env(task, envs, agents, seed, compile=False, changes=changes)
    return env, env.reset()


@pytest.mark.parametrize(("envs", "agents"), [(1, 1), (5, 3), (2, 256)])
def test_shapes_and_layout_of_a_step(envs, agents):
    env, _ = started(envs=envs, agents=agents)
    step, state = env.step(torch.ones(envs, agents, 2)), env.state
    assert step.obs.shape == step.final_obs.shape == (envs, agents, 78)
    assert step.reward.shape == (envs, agents)
    assert step.terminated.shape == step.truncated.shape == state.payload_angle.shape == (envs,)
    own = [state.goal_pos[:, None].expand(-1, agents, -1), state.agent_pos, state.agent_vel]
    assert torch.equal(step.obs[..., :6], torch.cat(own, -1))
    assert step.obs.is_contiguous() and step.reward.is_contiguous()


def test_reward_worked_by_hand():
    env = scene("paper", [(-0.095, 0), (-1, 0)], changes={"goal.x": 1, "goal.y": 0})
    step = drive(env, [(1, 0), (-3, 0)], 1)
    payload, (pusher, leaver) = step.final_state.payload_pos[0, 0].item(), step.final_state.agent_pos[0, :, 0].tolist()
    assert payload > 0
    team = 50 * payload - 0.1 * 2 / math.sqrt(2)
    own = [20 * (0.095 - (payload - pusher)), 20 * (1 - (payload - leaver))]
    assert step.reward[0].tolist() == pytest.approx([team + own[0], team + own[1]], abs=1e-4)


def test_each_reward_term_can_be_switched_off_and_is_tallied():
    terms = {"delivery": 100, "goal_shaping": 50, "package_shaping": 20, "energy": 0.1}
    for index, (name, weight) in enumerate(terms.items()):
        only = {f"reward.{other}": 0 for other in terms if other != name}
        env = scene(
            "paper", [(0.5, 0)], payload=(0.7, 0), changes={**only, "goal.x": 1, "goal.y": 0, "goal.radius": 0.2}
        )
        total = 0
        while not (step := drive(env, (1, 0), 1)).terminated:
            total += step.reward.item()
        assert total + step.reward.item() == pytest.approx(
            weight * step.final_state.reward_sums[0, index].item(), rel=1e-4
        )
        assert step.final_state.reward_sums[0, index] != 0


@pytest.mark.parametrize(
    ("when", "x", "delivered"),
    [("touching", 0.78, True), ("touching", 0.77, False), ("centred", 0.86, True), ("centred", 0.84, False)],
)
def test_delivery(when, x, delivered):
    changes = {"goal.x": 1, "goal.y": 0, "goal.radius": 0.15, "goal.delivered_when": when}
    assert drive(scene("paper", [(-1, 0)], payload=(x, 0), changes=changes), (0, 0), 1).terminated.item() == delivered


@pytest.mark.parametrize(
    ("degrees", "symmetry", "delivered"),
    [(40, 1, True), (10, 1, False), (400, 1, True), (130, 1, False), (130, 4, True)],
)
def test_a_goal_can_ask_for_a_heading(degrees, symmetry, delivered):
    goal = {"goal.x": 1, "goal.y": 0, "goal.heading": 30, "goal.symmetry": symmetry}
    env = scene("floor", [(-1, 0)], payload=(1, 0), angle=math.radians(degrees), changes=goal)
    step, wanted = drive(env, (0, 0), 1), math.radians(30 * symmetry)
    assert step.terminated.item() == delivered
    assert step.final_obs[0, 0, 78:].tolist() == pytest.approx([math.cos(wanted), math.sin(wanted)], abs=1e-6)


def test_resetting_one_env_leaves_the_others_untouched():
    (env, _), (twin, _) = started(), started()
    env.state.payload_pos[1] = env.state.goal_pos[1]
    before = env.state.goal_pos[1].clone()
    ours, theirs = (drive(each, (1, 0), 1) for each in (env, twin))
    assert ours.terminated.tolist() == [False, True, False, False]
    assert torch.equal(ours.obs[[0, 2, 3]], theirs.obs[[0, 2, 3]])
    assert torch.equal(ours.final_obs[1, 0, :2], before)
    assert not torch.equal(env.state.goal_pos[1], before)
    assert torch.equal(ours.obs, env.observe())
    assert env.state.steps.tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize("max_steps", [1, 3, 20])
def test_every_time_out_brings_a_layout_never_seen_before(max_steps):
    env, obs = started(max_steps=max_steps)
    goals = [obs[:, 0, :2]]
    for index in range(1, 61):
        step = drive(env, (0, 0), 1)
        assert step.truncated.all() if index % max_steps == 0 else not step.truncated.any()
        goals.append(step.obs[step.truncated, 0, :2])
    assert len(torch.cat(goals).unique(dim=0)) == 4 * (1 + 60 // max_steps)


def test_returned_tensors_are_never_overwritten():
    env, _ = started(max_steps=3)
    step = drive(env, (1, 1), 1)
    kept = [*step[:5], *step.final_state, *env.state]
    copies = [tensor.clone() for tensor in kept]
    drive(env, (-1, 1), 8)
    assert all(torch.equal(a, b) for a, b in zip(kept, copies, strict=True))


def test_seeds_decide_everything_and_the_global_generator_is_left_alone():
    def last_obs(seed):
        env, _ = started("floor", seed=seed, max_steps=4, lidar={"noise": 0.01}, obstacles={"count": 2})
        return drive(env, (1, 0), 10).obs

    before = torch.get_rng_state()
    first = last_obs(1)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(99)
    assert torch.equal(first, last_obs(1))
    assert not torch.equal(first, last_obs(2))


def test_a_restored_env_goes_on_as_the_original_does():
    (env, _), (other, _) = (started(seed=seed, max_steps=5, lidar={"dropout": 0.1}) for seed in (0, 1))
    drive(env, (1, 0), 7)
    other.load_state_dict(env.state_dict())
    assert torch.equal(drive(env, (1, 1), 30).obs, drive(other, (1, 1), 30).obs)


@pytest.mark.parametrize("shape", [(4, 3), (3, 4, 2), (1, 3, 2), (4, 3, 3)])
def test_actions_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(InputError, match=r"\[4, 3, 2\]"):
        started()[0].step(torch.zeros(shape))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_non_finite_actions_are_refused_and_nothing_is_lost(bad):
    env, obs = started()
    actions = torch.zeros(4, 3, 2)
    actions[2, 1, 0] = bad
    with pytest.raises(InputError, match=r"NaN or infinity in envs \[2\]"):
        env.step(actions)
    assert torch.equal(env.observe(), obs)


def test_baseline_observations():
    def observed(kind):
        env, _ = started(observation={"kind": kind})
        step = drive(env, (1, 0.5), 1)
        return {name: step.obs[..., place] for name, place in observation_layout(env.task).items()}, env.state

    full, state = observed("full_state")
    payload = state.payload_pos[:, None]
    package = [(payload - state.goal_pos[:, None]).expand(-1, 3, -1), payload - state.agent_pos, torch.zeros(4, 3, 2)]
    assert torch.equal(full["package"], torch.cat(package, -1))
    bodies = torch.cat([state.agent_pos, state.agent_vel], -1)
    assert torch.equal(full["teammates"][:, 1], bodies[:, [2, 0]].flatten(1))
    assert list(observed("package_state")[0]) == ["goal", "position", "velocity", "package"]
    assert list(observed("no_goal")[0]) == ["position", "velocity", "ranges"]


def test_nothing_of_the_goal_reaches_the_no_goal_observation():
    def sightings(goal):
        env, _ = started("floor", observation={"kind": "no_goal"}, goal={"heading": [0, 90]})
        env.state.goal[:] = torch.tensor(goal)[:, None]
        return torch.stack([env.step(chase(env)).obs for _ in range(20)])

    assert torch.equal(sightings([1.0, 1.0, 0.0]), sightings([1.2, -1.0, 2.0]))


def test_observing_lets_no_time_pass():
    changes = {"agents.delay": 1, "agents.battery": 5, "obstacles": {"count": 2, "moving": 2}}
    env, _ = started("floor", observation={"charge": True}, **changes)
    assert torch.equal(drive(env, (1, 0), 3).obs, env.observe())
