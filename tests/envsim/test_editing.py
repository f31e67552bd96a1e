"""State that is set by hand takes effect in just the chosen envs, until their episodes end, or is refused."""

import math

import pytest
import torch

from envsim import InputError, load_task
from envsim.state import FIELDS
from tests.scenes import BUILDS, deepest_overlap, drive, same_states, scene, started

VALUES = {
    "agent_pos": [(-0.3, 0.02), (-0.5, 0.5)],
    "agent_vel": (0.2, 0.1),
    "agent_heading": 1.0,
    "agent_charge": 0.01,
    "agent_radius": 0.04,
    "agent_mass": 0.7,
    "agent_capacity": 1.5,
    "lidar_noise": 0.05,
    "lidar_dropout": 0.5,
    "payload_pos": (0.1, 0.1),
    "payload_vel": (0.2, 0.1),
    "payload_angle": 0.3,
    "payload_spin": 2.0,
    "payload_shape": 1,
    "payload_size": 0.25,
    "payload_mass": 1.0,
    "payload_friction": 0.0,
    "goal_pos": (1.0, -1.0),
    "goal_heading": 2.0,
    "obstacle_pos": (-0.6, 0.3),
    "obstacle_angle": 0.5,
    "steps": 7,
    "energy": 5.0,
    "reward_sums": 3.0,
}
OF_A_TWIST_DRIVE = {
    "agent_top_speed": 0.1,
    "agent_turn_rate": 0.5,
    "agent_acceleration": 0.3,
    "agent_track": 0.039,
    "lidar_mount": 0.015,
    "lidar_min_range": 0.5,
}
TALLIES = "steps", "energy", "reward_sums"


@pytest.fixture(scope="module")
def pushing():
    """Two agents at the payload, with a box in view."""
    changes = {
        "agents": {"drive": "differential", "battery": 100},
        "payload.shape": ["square", "disc"],
        "goal.heading": 0,
        "obstacles.map": [{"at": [-0.4, -0.5], "box": [0.2, 0.1]}],
        "observation.charge": True,
    }
    env = scene("floor", [(-0.17, 0.05), (-0.17, -0.05)], changes=changes)
    env.set_state(payload_shape=0, agent_heading=0)
    return env


@pytest.mark.parametrize("in_place", [False, True], ids=["set_state", "in place"])
@pytest.mark.parametrize("name", [name for name in FIELDS if name not in OF_A_TWIST_DRIVE])
def test_every_field_takes_effect_in_just_the_chosen_envs(pushing, name, in_place):
    env, value = pushing.branch([0] * 3), torch.tensor(VALUES[name], dtype=torch.float32)
    if in_place:
        getattr(env.state, name)[1] = value
    else:
        env.set_state([1], **{name: VALUES[name]})
    assert (getattr(env.state, name)[1] == value).all()
    assert same_states(env.state.select([0]), pushing.state)
    step = drive(env, (1, 0), 2)
    outcome = getattr(step.final_state, name) if name in TALLIES else step.obs
    assert torch.allclose(outcome[0], outcome[2], atol=1e-6) and (outcome[1] - outcome[0]).abs().max() > 1e-3


@pytest.mark.parametrize("name", OF_A_TWIST_DRIVE)
def test_so_does_every_field_of_a_twist_drive(name):
    env = scene("floor", [(-0.4, 0)], changes={"agents.drive": "twist"}).branch([0] * 3)
    env.set_state([1], **{name: OF_A_TWIST_DRIVE[name]})
    obs = drive(env, (1, 0.2), 2).obs
    assert torch.allclose(obs[0], obs[2], atol=1e-6) and (obs[1] - obs[0]).abs().max() > 1e-3


@pytest.mark.parametrize("ending", ["time-out", "reset of one", "reset of all"])
def test_nothing_outlives_a_reset(pushing, ending):
    env = pushing.branch([0, 0])
    env.set_state(**VALUES)
    if ending == "time-out":
        env.set_state([0], steps=env.task.max_steps)
        drive(env, (0, 0), 1)
    else:
        env.reset(envs=[0] if ending == "reset of one" else None)
    drawn = {"payload_shape"}  # by chance it may be the same again
    kept = [name for name in VALUES if (getattr(env.state, name)[0] == torch.tensor(VALUES[name])).all()]
    assert set(kept) <= drawn
    assert env.state.payload_mass.tolist() == [3, 3 if ending == "reset of all" else 1]


def test_after_a_full_reset_an_edited_env_plays_as_a_new_one():
    env, new = started(), started()
    env.set_state(payload_friction=2, agent_mass=0.1, lidar_noise=0.1)
    env.reset(seed=3), new.reset(seed=3)
    assert torch.equal(drive(env, (1, 0), 5).obs, drive(new, (1, 0), 5).obs)


def test_floor_friction_set_by_hand_acts_in_a_task_that_has_none():
    env = scene("paper", [(-1, 1)], changes={"drag": 0}).branch([0, 0])
    env.set_state(payload_vel=(0.3, 0), payload_friction=[0, 0.5])
    assert drive(env, (0, 0), 4).final_state.payload_vel[:, 0].tolist() == pytest.approx([0.3, 0.1], abs=1e-5)


def test_the_solver_holds_an_agent_that_is_made_far_stronger():
    env = scene("paper", [(1.2, 0), (1.15, 0)], payload=(1.4, 0))
    env.state.agent_capacity[:] = 30
    for _ in range(5):
        drive(env, (1, 0), 1)
        assert deepest_overlap(env) < 0.02 / 3


def test_the_payload_meets_both_of_two_obstacles_that_were_moved_together():
    env = started("floor", 1, 1, changes={"obstacles": {"count": 2, "size": 0.2}, "payload.friction": 0, "drag": 0})
    places = {"obstacle_pos": [(0.4, 0.14), (0.4, -0.14)], "payload_pos": (0, 0), "goal_pos": (-1, 1)}
    env.set_state(**places, obstacle_angle=0, payload_angle=0, payload_vel=(0.4, 0))
    for _ in range(6):
        drive(env, (0, 0), 1)
        assert deepest_overlap(env) < 0.02 / 4


def test_an_edit_in_place_takes_effect_in_a_branch_of_an_edited_env():
    env = started()
    clean = env.set_state(agent_vel=0)
    branch = env.branch(slice(None))
    branch.state.lidar_noise[:] = 0.1
    assert not torch.equal(branch.observe(), clean)


@pytest.mark.parametrize(
    ("build", "fields", "reason"),
    [
        ("paper", {"payload_poss": 0}, "Did you mean 'payload_pos'"),
        ("paper", {"payload_pos": [1, 2, 3]}, r"broadcast to \[4, 2\]"),
        ("paper", {"payload_mass": "heavy"}, "must be numbers"),
        ("paper", {"agent_vel": math.nan}, "NaN or infinity"),
        ("paper", {"payload_mass": 0}, "payload.mass"),
        ("paper", {"agent_radius": -1}, "agents.radius"),
        ("paper", {"lidar_dropout": 2}, "lidar.dropout"),
        ("floor", {"payload_mass": 1e-6}, "cannot hold"),
        ("paper", {"payload_shape": 1}, "whole number below 1"),
        ("paper", {"payload_spin": 1}, "payload.turns"),
        ("paper", {"goal_heading": 1}, "goal.heading"),
        ("paper", {"agent_heading": 1}, "agents.drive"),
        ("paper", {"agent_charge": 0.5}, "agents.battery"),
        ("paper", {"obstacle_pos": 0}, "obstacles"),
        ("paper", {"steps": 0.5}, "whole number"),
        ("paper", {"envs": [4], "steps": 1}, "indices below 4"),
        ("paper", {"envs": [True, False], "steps": 1}, "mask of that length"),
        ("paper", {"agent_pos": (0, 1.6)}, "agent_pos lies outside the arena"),
        ("paper", {"payload_pos": (-2, 0)}, "payload_pos lies outside the arena"),
        ("paper", {"goal_pos": (5, 0)}, "goal_pos lies outside the arena"),
        ("neighbours", {"lidar_noise": 0.1}, "with a lidar"),
        ("neighbours", {"lidar_dropout": 0.1}, "with a lidar"),
        ("everything", {"agent_charge": 1.5}, "from 0 to 1"),
    ],
    ids=str,
)
def test_what_could_not_take_effect_is_refused_and_nothing_is_lost(build, fields, reason):
    env = started(BUILDS[build])
    before = env.observe()
    with pytest.raises(InputError, match=reason):
        env.set_state(**{"agent_vel": 0.1} | fields)
    assert torch.equal(env.observe(), before)


def test_a_bad_edit_in_place_is_refused_at_the_next_step():
    env = started()
    env.state.payload_spin[2] = 1
    with pytest.raises(InputError, match=r"payload\.turns"):
        drive(env, (0, 0), 1)
    with pytest.raises(InputError, match="set_state"):
        env.state.payload_mass = 2


def test_a_whole_state_can_be_put_back_but_not_into_another_task():
    env = started("floor")
    saved, first = env.state, drive(env, (1, 0), 3).obs
    env.state = saved
    assert torch.equal(drive(env, (1, 0), 3).obs, first)
    with pytest.raises(InputError, match="another task"):
        started(load_task("floor", {"payload.shape": "T"})).state = saved
