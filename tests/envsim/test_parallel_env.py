import copy
import pickle

import numpy as np
import pytest
import supersuit
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test, parallel_seed_test, state_test
from pettingzoo.utils import parallel_to_aec

from envsim import Extras, InputError, make_env
from envsim.parallel_env import PushEnv

SHORT = {"max_steps": 12, "lidar.noise": 0.01}


@pytest.mark.filterwarnings("error")
def test_pettingzoos_own_tests_pass():
    parallel_api_test(PushEnv("floor", changes=SHORT), num_cycles=30)
    parallel_seed_test(lambda: PushEnv(changes=SHORT))


def test_it_plays_as_the_batched_env_does_and_ends_with_the_final_observation():
    ours, batched = PushEnv(num_agents=2, changes=SHORT), make_env("paper", 1, 2, changes=SHORT, compile="cached")
    assert np.array_equal(ours.reset(seed=5)[0]["agent_1"], batched.reset(seed=5)[0, 1])
    while ours.agents:
        obs, rewards, terminated, truncated, _ = ours.step({"agent_1": [0, 1], "agent_0": np.array([1.0, 0])})
        step = batched.step(torch.eye(2)[None])
    assert np.array_equal(obs["agent_1"], step.final_obs[0, 1]) and rewards["agent_0"] == step.reward[0, 0]
    assert list(truncated.values()) == [True, True] and not any(terminated.values())
    with pytest.raises(InputError, match="reset"):
        ours.step({})


def test_pictures_show_the_agents_move():
    env = PushEnv(render_mode="rgb_array")
    env.reset()
    first = env.render()
    env.step(dict.fromkeys(env.agents, (1, 0)))
    assert first.dtype == np.uint8 and first.shape[1:] == (560, 3)
    assert (first[60:] != env.render()[60:]).any()
    with pytest.raises(InputError, match="agent_1 has none"):
        env.step({"agent_0": (0, 0)})


def layout(env, **options):
    return env.reset(**options)[0]["agent_0"].tobytes()


@pytest.mark.parametrize("was_used", [False, True])
def test_unseeded_copies_under_supersuit_play_different_layouts(was_used):
    env = PushEnv(num_agents=1, render_mode="rgb_array", changes={"max_steps": 1})
    if was_used:
        env.reset()
        env.render()
    copies = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 4)
    first, second = copies.reset()[0], copies.step(np.zeros((4, 2), np.float32))[0]
    assert len(np.unique([*first, *second], axis=0)) == 8
    assert np.array_equal(copies.reset(seed=1)[0], copies.reset(seed=1)[0])


def test_a_seed_decides_every_later_episode_wherever_it_is_given():
    early, late = PushEnv(seed=0), PushEnv()
    assert layout(early) == layout(late, seed=0) != layout(PushEnv(seed=1))
    twin = copy.deepcopy(early)
    assert layout(early) == layout(late) == layout(twin) != layout(early)
    assert layout(PushEnv()) != layout(PushEnv())


def test_a_pickled_env_goes_on_with_its_episode_and_its_picture():
    env = PushEnv(render_mode="rgb_array", changes=SHORT)
    env.reset()
    actions = dict.fromkeys(env.agents, (1, 0))
    env.step(actions)
    picture = env.render()
    twin = pickle.loads(pickle.dumps(env))
    assert np.array_equal(twin.render(), picture)
    assert np.array_equal(twin.step(actions)[0]["agent_0"], env.step(actions)[0]["agent_0"])


@settings(max_examples=6)
@given(seed=st.integers(0, 99), drag=st.sampled_from([0, 0.25]), mass=st.sampled_from([0.5, 3]))
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["popt", "full_state", "neighbours"])
def test_the_bounds_hold_what_the_batched_env_observes(kind, seed, drag, mass):
    changes = {
        "drag": drag,
        "observation": {"kind": kind, "ray_classes": kind == "popt", "charge": True},
        "agents.battery": 100,
        "payload.mass": mass,
        "goal.heading": [0, 360],
        "obstacles.count": 1,
        "lidar.noise": 0.5 if kind == "popt" else 0,
    }
    space = PushEnv("floor", changes=changes).observation_space("agent_0")
    batched = make_env("floor", 16, seed=seed, changes=changes, compile=False)
    batched.reset()
    for _ in range(25):
        charge = (batched.state.payload_pos[:, None] - batched.state.agent_pos).sign()
        obs = batched.step(charge).obs.numpy()
        assert (space.low <= obs).all() and (obs <= space.high).all()
    assert max(-space.low.min(), space.high.max()) < 1000


def test_the_bounds_are_finite_and_as_tight_as_the_arena_and_the_lidar():
    extras = Extras(observation=lambda state: torch.full((1, 3, 1), 1e30))
    env = PushEnv(changes={"observation.extra": 1}, extras=extras)
    space, obs = env.observation_space("agent_0"), env.reset()[0]["agent_0"]
    assert space.is_bounded() and obs in space and obs[-1] == np.float32(1e30)
    assert space.high[:4].tolist() == [1.5] * 4 and set(space.low[6:78]) == {0} and set(space.high[6:78]) == {2}


def test_the_state_and_the_infos_tell_of_the_episode_even_at_its_end():
    env = PushEnv("floor", num_agents=2, compile=False, changes={"max_steps": 2, "agents.battery": 1})
    state_test(parallel_to_aec(copy.deepcopy(env)), copy.deepcopy(env))
    env.reset(seed=0)
    for _ in range(2):
        obs, *_, infos = env.step({"agent_0": [1, 0], "agent_1": [0, 0]})
    state = env.state()
    assert state in env.state_space and state.shape == (2 * 6 + 13,)
    assert np.array_equal(state[6:10], obs["agent_1"][2:6]) and np.array_equal(state[-4:-2], obs["agent_1"][:2])
    distance = pytest.approx(np.linalg.norm(state[12:14] - state[-4:-2]))
    expected = {"is_success": False, "steps": 2, "energy": pytest.approx(1), "goal_distance": distance}
    assert infos == {"agent_0": expected | {"alive": False}, "agent_1": expected | {"alive": True}}
