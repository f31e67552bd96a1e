"""The solver holds whatever it accepts."""

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from envsim import InputError, make_env
from envsim.config.limits import substeps
from tests.scenes import FAR_GOAL, SHAPES, chase, deepest_overlap, drive, scene
from tests.soak import soak


def jam(env, steps):
    """Everyone drives the payload into the lower left corner. Returns the deepest overlap after any step."""
    deepest = 0
    for _ in range(steps):
        to_corner = -torch.tensor(env.arena) / 2 - env.state.agent_pos
        step = env.step(to_corner * 100)
        assert step.obs.isfinite().all()
        assert not (step.terminated | step.truncated).any()
        deepest = max(deepest, deepest_overlap(env))
    return deepest


def cornered(task, envs, agents, changes):
    """The payload starts near the corner, with the team in a block on its far side."""
    env = make_env(task, envs, agents, compile=False, changes={**FAR_GOAL, "max_steps": 1000, **changes})
    env.reset()
    reach, pitch, side = env.task.payload.bounding_radius, 2.5 * env.task.agents.radius[1], int(agents**0.5) + 1
    env.state.payload_pos[:] = 1.5 * reach - env.arena.width / 2
    block = torch.cartesian_prod(torch.arange(side), torch.arange(side))[:agents] * pitch
    env.state.agent_pos[:] = 2.5 * reach - env.arena.width / 2 + block + 0.2 * pitch * torch.rand(envs, agents, 2)
    return env


@pytest.mark.slow
@pytest.mark.parametrize(("task", "changes"), [("paper", {}), ("floor", {}), ("floor", {"payload.shape": SHAPES})])
def test_50_agents_jam_the_payload_into_a_corner(task, changes):
    env = cornered(task, 7 if changes else 2, 50, {"agents.capacity": 1.2, **changes})
    deepest = jam(env, 500)
    assert deepest < 0.02 / 4
    assert env.state.payload_pos.amin(1).max() < -1.2  # it is at a wall, so the test did press


@pytest.mark.slow
@given(
    agents=st.sampled_from([1, 2, 3, 6, 12, 24]),
    radius=st.floats(0.01, 0.05),
    agent_mass=st.floats(0.2, 5),
    capacity=st.floats(0.2, 4),
    payload_mass=st.floats(0.05, 50),
    size=st.floats(0.05, 0.6),
    shape=st.sampled_from(SHAPES),
    turns=st.booleans(),
    friction=st.floats(0, 2),
    contact_friction=st.floats(0, 1),
    drag=st.floats(0, 0.9),
    dt=st.sampled_from([0.05, 0.1, 0.2]),
    limit=st.sampled_from(["per_axis", "length"]),
)
def test_any_accepted_settings_hold_a_jam(
    agents, radius, agent_mass, capacity, payload_mass, size, shape, turns, friction, contact_friction, drag, dt, limit
):
    changes = {
        "agents": {"radius": radius, "mass": agent_mass, "capacity": capacity, "force_limit": limit},
        "payload": {"mass": payload_mass, "size": size, "shape": shape, "turns": turns, "friction": friction},
        "contact_friction": contact_friction,
        "drag": drag,
        "dt": dt,
    }
    try:
        env = cornered("floor", 8, agents, changes)
    except InputError as error:
        assert "cannot hold" in str(error)
        return
    assume(substeps(env.task) < 60)  # only to keep the test quick
    assert jam(env, 40) < radius / 3


@pytest.mark.slow
@pytest.mark.parametrize("obstacles", [{}, {"count": 4}, {"count": 3, "moving": 2}])
def test_ramming_and_thrashing_leave_no_overlap(obstacles):
    env = make_env("floor" if obstacles else "paper", 48, 5, compile=False, changes={"obstacles": obstacles})
    env.reset()
    for step in range(150):
        if step % 10 == 0:
            thrash = torch.randn(48, 5, 2) * 100
        env.step(torch.where(torch.arange(48)[:, None, None] % 2 == 0, chase(env) + 30, thrash))
        assert deepest_overlap(env) < 0.02 / 4


@pytest.mark.slow
def test_random_settings_and_extreme_actions_stay_finite_and_inside_the_arena():
    assert sum(soak(seed, batch=104) for seed in range(8)) > 20_000


@pytest.mark.slow
@pytest.mark.parametrize(("task", "agents"), [("paper", 12), ("floor", 4), ("floor", 12)])
def test_agents_of_unequal_radius_mass_and_force_hold_a_jam(task, agents):
    env = cornered(task, 8, agents, {"agents": {"radius": [0.02, 0.05], "mass": [0.5, 4], "capacity": [0.5, 2]}})
    assert jam(env, 50) < 0.02 / 3
    assert env.state.payload_pos.amin(1).min() < -1.25


def test_what_the_solver_cannot_hold_is_refused():
    with pytest.raises(InputError, match=r"cannot hold.*heavier payload"):
        make_env("floor", changes={"payload.mass": 1e-5})


@pytest.mark.slow
def test_a_corner_does_not_pierce_a_thin_wall():
    wall = {"obstacles.map": [{"at": [0.3, 0], "box": [0.004, 2]}], "agents.capacity": 3, "payload.angle": 5}
    chain = [(-0.8 - 0.04 * k, 0) for k in range(3)]
    env = scene("floor", chain, payload=(-0.6, 0), angle=0.09, changes=wall | {"payload.turns": False})
    corners = drive(env, (1, 0), 40).final_state.payload_bodies().corners()
    assert corners.x.max() == pytest.approx(0.298, abs=0.001)
