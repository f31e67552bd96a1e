"""The env's contract. The tests that take `start` hold for eager and for compiled code."""

import copy
import math
import pickle

import pytest
import torch

from envsim import InputError, make_env
from envsim.sensors import lidar
from envsim.terms.observations import observation_layout
from tests.scenes import BUILDS, anywhere, chase, drive, same_states, scene, started


@pytest.fixture(params=[False, pytest.param("any", marks=pytest.mark.slow)], ids=["eager", "compiled"])
def start(request):
    def start(build="paper", envs=4, agents=3, seed=0, **changes):
        env = make_env(BUILDS[build], envs, agents, seed, compile=request.param, changes=changes)
        env.reset()
        assert env.is_compiled == bool(request.param)
        return env

    return start


@pytest.mark.parametrize(("envs", "agents"), [(1, 1), (5, 3), (2, 256)])
def test_shapes_and_layout_of_a_step(start, envs, agents):
    env = start(envs=envs, agents=agents, dt=0.01)
    step, state = env.step(torch.ones(envs, agents, 2)), env.state
    assert step.obs.shape == step.final_obs.shape == (envs, agents, 78)
    assert step.reward.shape == (envs, agents)
    assert step.terminated.shape == step.truncated.shape == step.success.shape == state.payload_angle.shape == (envs,)
    own = [state.goal_pos[:, None].expand(-1, agents, -1), state.agent_pos, state.agent_vel]
    assert torch.equal(step.obs[..., :6], torch.cat(own, -1))
    assert step.obs.permute(1, 2, 0).is_contiguous() and step.reward.t().is_contiguous()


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


def test_success_is_its_own_signal(start):
    env = start(max_steps=2, reward={"delivery": 0})
    env.set_state([1, 2], payload_pos=env.state.goal_pos[[1, 2]])
    env.set_state([2, 3], steps=1)
    step = drive(env, (0, 0), 1)
    assert step.success.tolist() == step.terminated.tolist() == [False, True, True, False]
    assert step.truncated.tolist() == [False, False, False, True]
    assert step.reward.abs().max() < 1e-4 and not env.state.success.any()


def test_resetting_one_env_leaves_the_others_untouched(start):
    env, twin = start(), start()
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
def test_every_time_out_brings_a_layout_never_seen_before(start, max_steps):
    env = start(max_steps=max_steps)
    goals = [env.state.goal_pos]
    for index in range(1, 61):
        step = drive(env, (0, 0), 1)
        assert step.truncated.all() if index % max_steps == 0 else not step.truncated.any()
        goals.append(step.obs[step.truncated, 0, :2])
    assert len(torch.cat(goals).unique(dim=0)) == 4 * (1 + 60 // max_steps)


IN_A_ROW = {"agents.x": -0.13, "agents.y": 0, "payload": {"x": 0, "y": 0}, "goal": {"x": [0.36, 0.37], "y": [0, 0.01]}}


@pytest.mark.parametrize("regions", [IN_A_ROW, anywhere(0.6, 0.6)], ids=["in a row", "anywhere"])
def test_no_layout_is_used_twice_however_soon_the_payload_is_delivered(start, regions):
    env = start(envs=64, agents=1, **regions, **{"payload.mass": 0.1, "agents.capacity": 3, "max_steps": 10})
    goals, deliveries = [env.state.goal_pos], 0
    for _ in range(30):
        step = env.step(chase(env))
        goals.append(env.state.goal_pos[step.terminated | step.truncated])
        deliveries += step.terminated.sum()
    assert deliveries > 20
    assert len(torch.cat(goals).unique(dim=0)) == len(torch.cat(goals))


def test_the_final_observation_is_of_its_own_step_however_late_it_is_read(start):
    env, endless = (start(max_steps=steps, lidar={"noise": 0.01}) for steps in (3, 100))
    step, expected = drive(env, (1, 0), 3), drive(endless, (1, 0), 3).obs
    drive(env, (0, 1), 2)
    env.set_state(agent_radius=0.03)
    assert step.truncated.all() and torch.equal(step.final_obs, expected)


def test_rays_are_cast_for_a_final_observation_only_when_it_is_read_and_only_where_an_episode_ended(monkeypatch):
    env, scanned, scan = started(), [], lidar.scan
    env.set_state([2], steps=499)
    monkeypatch.setattr(lidar, "scan", lambda *given: scanned.append(given[1].num_envs) or scan(*given))
    step = drive(env, (0, 0), 1)
    assert scanned == [4]
    assert step.final_obs is step.final_obs and scanned == [4, 1]


def test_returned_tensors_are_never_overwritten(start):
    env = start(max_steps=3)
    step = drive(env, (1, 1), 1)
    kept = [step.obs, step.reward, step.terminated, step.truncated, step.final_obs]
    kept += [*step.final_state.tensors.values(), *env.state.tensors.values()]
    copies = [tensor.clone() for tensor in kept]
    env.set_state(agent_vel=0.1, payload_mass=2), env.reset(envs=[0])
    drive(env, (-1, 1), 8)
    assert all(torch.equal(a, b) for a, b in zip(kept, copies, strict=True))


def test_seeds_decide_everything_and_the_global_generator_is_left_alone(start):
    def last_obs(seed):
        return drive(start("everything", seed=seed, max_steps=4), (1, 0), 10).obs

    before = torch.get_rng_state()
    first = last_obs(1)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(99)
    assert torch.equal(first, last_obs(1))
    assert not torch.equal(first, last_obs(2))


@pytest.mark.parametrize("regions", [{}, anywhere(3, 2)], ids=["in a row", "anywhere"])
def test_a_restored_env_goes_on_as_the_original_does(start, regions):
    env, other = (start(seed=seed, max_steps=5, lidar={"dropout": 0.1}, **regions) for seed in (0, 1))
    drive(env, (1, 0), 7)
    other.load_state_dict(env.state_dict())
    assert torch.equal(drive(env, (1, 1), 30).obs, drive(other, (1, 1), 30).obs)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["copy", "pickle"]
)
def test_a_copy_goes_on_as_the_original_does_and_can_be_edited(start, duplicate):
    env = start(max_steps=5, lidar={"noise": 0.01})
    for _ in "just reset", "under way":
        twin = duplicate(env)
        assert torch.equal(drive(twin, (1, 1), 12).obs, drive(env, (1, 1), 12).obs)
    env.state.agent_mass[:] = 0.1  # which takes more substeps
    assert torch.equal(drive(duplicate(env), (1, 1), 2).obs, drive(env, (1, 1), 2).obs)
    twin = duplicate(env)
    twin.state.agent_pos[:, 0] = 0.7
    assert (twin.observe()[:, 0, 2:4] == 0.7).all() and not same_states(env.state, twin.state)


@pytest.mark.parametrize("shape", [(4, 3), (3, 4, 2), (1, 3, 2), (4, 3, 3)])
def test_actions_of_the_wrong_shape_are_refused(start, shape):
    with pytest.raises(InputError, match=r"\[4, 3, 2\]"):
        start().step(torch.zeros(shape))


def test_actions_may_have_any_dtype_and_memory_layout(start):
    actions = torch.randn(2, 3, 4).permute(2, 1, 0)
    expected = start().step(actions.contiguous()).obs
    for given in actions, actions.double(), actions.numpy(), actions.clone().requires_grad_():
        assert torch.equal(start().step(given).obs, expected)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_non_finite_actions_are_refused_and_nothing_is_lost(start, build, bad):
    env, twin = start(build), start(build)
    actions = torch.zeros(4, 3, 2)
    actions[2, 1, 0] = bad
    with pytest.raises(InputError, match=r"NaN or infinity in envs \[2\]"):
        env.step(actions)
    assert torch.equal(env.observe(), twin.observe())
    assert torch.equal(drive(env, (1, 0), 1).obs, drive(twin, (1, 0), 1).obs)


def test_baseline_observations():
    def observed(kind):
        env = started(changes={"observation.kind": kind})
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
        env = started("floor", changes={"observation.kind": "no_goal", "goal.heading": [0, 90]})
        env.set_state(goal_pos=goal[:2], goal_heading=goal[2])
        return torch.stack([env.step(chase(env)).obs for _ in range(20)])

    assert torch.equal(sightings([1.0, 1.0, 0.0]), sightings([1.2, -1.0, 2.0]))


@pytest.mark.parametrize("build", BUILDS)
def test_observing_lets_no_time_pass(start, build):
    env = start(build)
    assert torch.equal(drive(env, (1, 0), 3).obs, env.observe())


def test_resetting_chosen_envs_leaves_the_others_as_they_are(start):
    env = start("floor")
    before, obs = drive(env, (1, 0), 2).final_state, env.observe()
    fresh = env.reset(envs=torch.tensor([False, True, False, True]))
    assert env.state.steps.tolist() == [2, 0, 2, 0]
    assert torch.equal(fresh[[0, 2]], obs[[0, 2]]) and same_states(env.state.select([0, 2]), before.select([0, 2]))
    assert len(torch.cat([before.goal_pos, env.state.goal_pos]).unique(dim=0)) == 6
    assert torch.equal(env.reset(envs=[]), fresh)


def test_a_branch_goes_on_as_its_source_would_and_leaves_it_alone(start):
    env, twin = (start("floor", max_steps=6, lidar={"noise": 0.01}) for _ in range(2))
    drive(env, (1, 0), 2), drive(twin, (1, 0), 2)
    branch, actions = env.branch([2, 2, 2, 0, 2]), torch.tensor([1.0, 0.5]).repeat(5, 3, 1)
    actions[4] *= -1
    ahead = [branch.step(actions).obs for _ in range(3)][-1]
    drive(branch, (0, 0), 15)

    expected = drive(twin, (1, 0.5), 3).obs[[2, 2, 2, 0, 2]]
    assert torch.allclose(ahead[:4], expected[:4], atol=1e-5) and not torch.allclose(ahead[4], expected[4], atol=0.01)
    drive(env, (1, 0.5), 3)
    assert torch.equal(drive(env, (1, 0), 10).obs, drive(twin, (1, 0), 10).obs)


def test_scaling_friction_changes_nothing_where_there_is_none(start):
    env, twin = start(max_steps=3), start(max_steps=3)
    drive(env, (1, 0), 1), drive(twin, (1, 0), 1)
    env.set_friction_scale(0.5)
    assert torch.equal(drive(env, (1, 0), 4).obs, drive(twin, (1, 0), 4).obs)


def test_properties_set_by_hand_take_effect_in_a_step_that_was_built_without_them(start):
    env = start(agents=1, drag=0)
    clean = env.set_state(agent_pos=(-0.5, 0), payload_pos=(0, 0), agent_capacity=1)
    env.set_state([1], agent_mass=0.25)
    assert (env.set_state([2], lidar_dropout=1) != clean).any(-1).flatten().tolist() == [False, False, True, False]
    assert drive(env, (0, 1), 1).obs[:, 0, 5].tolist() == pytest.approx([0.1, 0.4, 0.1, 0.1])
