"""Closed forms."""

import functools
import math

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.scenes import SHAPES, deepest_overlap, drive, outline, scene

AWAY = (-1.2, -1.2)
ICE = {"drag": 0, "payload.friction": 0, "contact_friction": 0}
BEHIND = [(-0.17, 0), (-0.17, 0.05), (-0.17, -0.05)]  # touching the floor task's box


@functools.cache
def inertia_per_kg(shape):
    """From a 1 mm grid."""
    x, y = np.meshgrid(*[np.arange(-0.2995, 0.3, 0.001)] * 2)
    return (x**2 + y**2)[shapely.contains_xy(outline(shape), x, y)].mean()


def kinetic_energy(state, shape):
    payload = 3 * (state.payload_vel.square().sum() + inertia_per_kg(shape) * state.payload_spin**2)
    return ((state.agent_mass[..., None] * state.agent_vel.square()).sum() + payload).item() / 2


@pytest.mark.parametrize("team", [1, 30])  # which take different numbers of substeps
def test_one_newton_moves_an_agent_as_far_per_step_as_in_vmas(team):
    env = scene("paper", [(-1.4, 0.05 * i - 1.4) for i in range(team)], payload=(0, 1))
    before = drive(env, (1, 0), 45).final_state.agent_pos[0, 0, 0]
    assert drive(env, (1, 0), 1).final_state.agent_pos[0, 0, 0] - before == pytest.approx(0.0375, rel=1e-3)


def test_drag_takes_a_quarter_of_velocity_and_spin():
    env = scene("floor", [AWAY], velocities=[(0.4, 0)], changes={"payload.friction": 0})
    env.state.payload_vel[0, 1], env.state.payload_spin[0] = 0.2, 2
    state = drive(env, (0, 0), 1).final_state
    assert [state.agent_vel[0, 0, 0], state.payload_vel[0, 1], state.payload_spin[0]] == pytest.approx([0.3, 0.15, 1.5])


@pytest.mark.parametrize(("task", "expected"), [("paper", [1, 1]), ("floor", [0.6, 0.8])])
def test_actions_are_clipped_per_axis_or_by_length(task, expected):
    env = scene(task, [AWAY], changes={"drag": 0})
    assert drive(env, (3e30, 4e30), 1).final_state.agent_vel[0, 0].tolist() == pytest.approx(
        [0.1 * f for f in expected]
    )


def test_a_chain_pushes_with_its_whole_force():
    env = scene("paper", [(-1.1, 0), (-1.14, 0), (-1.18, 0)], payload=(-1.005, 0))
    assert drive(env, (1, 0), 50).final_state.payload_vel[0, 0] == pytest.approx(0.375 * 3 / 6, rel=1e-3)


@pytest.mark.parametrize(("force", "moves"), [(1.22, False), (1.28, True)])
def test_break_away_force_is_the_floor_friction(force, moves):
    env = scene("floor", BEHIND[:1], changes={"agents.capacity": force})
    state = drive(env, (1, 0), 60).final_state
    if moves:
        assert state.payload_vel[0, 0] == pytest.approx(0.375 * (force - 1.25) / 4, rel=0.02)
    else:
        assert state.tensor("payloads").abs().max() < 1e-4  # while the contact first takes the load
        assert torch.equal(drive(env, (1, 0), 20).final_state.tensor("payloads"), state.tensor("payloads"))


@pytest.mark.parametrize(("force", "turns"), [(0.55, False), (0.63, True)])
def test_break_away_torque_is_friction_times_mean_radius(force, turns):
    # A couple with arm 0.243 m, against 1.25 N x 0.3826 x 0.3 m: it turns from 0.59 N.
    env = scene("floor", [(-0.17, 0.1215), (0.17, -0.1215)], changes={"agents.capacity": force, "contact_friction": 0})
    state = drive(env, [(1, 0), (-1, 0)], 20).final_state
    assert (
        (state.payload_angle[0] < -0.01)
        if turns
        else (state.payload_angle[0].abs() < 3e-3 and state.payload_spin[0] == 0)
    )


def test_stopping_distance_and_angle():
    env = scene("floor", [AWAY], changes={"drag": 0})
    env.state.payload_vel[0, 0] = 0.8
    assert drive(env, (0, 0), 30).final_state.payload_pos[0, 0] == pytest.approx(0.8**2 / (2 * 1.25 / 3), rel=0.01)
    env.state.payload_spin[0] = 6
    braking = 1.25 * 0.3 * (math.sqrt(2) + math.asinh(1)) / 6 / (3 * 0.3**2 / 6)
    state = drive(env, (0, 0), 30).final_state
    assert state.payload_angle[0] == pytest.approx(6**2 / (2 * braking), rel=0.01)
    assert state.payload_spin[0] == 0


def test_an_off_centre_hit_gives_the_spin_of_an_inelastic_impulse():
    env = scene("floor", [(-0.17, 0.1)], velocities=[(0.05, 0)], changes=ICE)
    inertia = 3 * 0.3**2 / 6
    impulse = 0.05 / (1 + 1 / 3 + 0.1**2 / inertia)
    state = drive(env, (0, 0), 1).final_state
    assert state.payload_spin[0] == pytest.approx(-impulse * 0.1 / inertia, rel=0.01)
    assert state.payload_vel[0, 0] == pytest.approx(impulse / 3, rel=0.01)


def test_agents_do_not_bounce():
    env = scene("paper", [(-1, 1), (-0.8, 1)], velocities=[(0.5, 0), (-0.1, 0)], changes={"drag": 0})
    assert drive(env, (0, 0), 8).final_state.agent_vel[0, :, 0].tolist() == pytest.approx([0.2, 0.2], abs=1e-4)


@pytest.mark.parametrize(("sideways", "slides"), [(0.2, False), (0.4, True)])
def test_contact_friction_holds_inside_its_cone(sideways, slides):
    for start, wall_ahead in (((1.48, -1), True), ((-0.17, 0), False)):
        env = scene("floor", [start], changes={"payload.mass": 300})
        speed = drive(env, (0.9, 0.9 * sideways), 25).final_state.agent_vel[0, 0, 1]
        assert speed == pytest.approx(0.375 * 0.9 * (sideways - 0.3) * slides, abs=1e-4 if wall_ahead else 1e-3)


@pytest.mark.slow
@given(st.sampled_from(SHAPES), st.integers(0, 1000), st.sampled_from([0, 0.3, 1]), st.booleans())
def test_collisions_keep_momentum_and_gain_no_energy(shape, seed, friction, agents_differ):
    random = torch.Generator().manual_seed(seed)
    ring = [(0.3 * math.cos(k), 0.3 * math.sin(k)) for k in torch.linspace(0, 2, 8).tolist()]
    inwards = (-torch.tensor(ring) * 1.5 + 0.1 * torch.randn(8, 2, generator=random)).tolist()
    env = scene(
        "floor",
        ring,
        angle=seed,
        velocities=inwards,
        changes=ICE | {"payload.shape": shape, "contact_friction": friction},
    )
    if agents_differ:
        mass, radius = torch.rand(2, 8, generator=random)
        env.set_state(agent_mass=0.5 + 2 * mass, agent_radius=0.015 + 0.025 * radius)
    masses = env.state.agent_mass[..., None]
    momentum, energies = (masses * env.state.agent_vel).sum(1), [kinetic_energy(env.state, shape)]
    for _ in range(10):
        state = drive(env, (0, 0), 1).final_state
        energies.append(kinetic_energy(state, shape))
        assert torch.allclose((masses * state.agent_vel).sum(1) + 3 * state.payload_vel, momentum, atol=1e-4)
    assert max(energies) <= energies[0] * 1.0001
    assert energies[-1] < 0.9 * energies[0]


@pytest.mark.parametrize("task", ["paper", "floor"])
def test_deep_overlap_and_coincident_centres_stay_finite_and_separate(task):
    env = scene(task, [(0, 0), (0, 0), (-1, 1), (-1, 1), (-1, 1)])
    state = drive(env, (0, 0), 15).final_state
    assert state.tensor("agents").isfinite().all()
    assert torch.pdist(state.agent_pos[0]).min() > 0.039
    assert deepest_overlap(env) < 1e-3


@pytest.mark.parametrize(
    "change",
    [
        {"dt": 0.05},
        {"drag": 0.1},
        {"contact_friction": 0},
        {"agents.radius": 0.022},
        {"agents.mass": 2},
        {"agents.capacity": 1.3},
        {"agents.capacities": [1, 2]},
        {"agents.force_limit": "per_axis"},
        {"agents.drive": "differential"},
        {"agents.delay": 1},
        {"agents.battery": 3},
        {"agents.failure_share": 1, "agents.failure_steps": 5},
        {"payload.mass": 2},
        {"payload.density": 10},
        {"payload.size": 0.25},
        {"payload.shape": "disc"},
        {"payload.friction": 0.1},
        {"payload.turns": False},
        {"obstacles.map": [{"at": [0.3, 0], "disc": 0.2}], "payload.y": [0.5, 1]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_every_physical_setting_changes_a_trajectory(change):
    def pose(changes):
        return drive(scene("floor", BEHIND, changes=changes), (1, 0.5), 20).final_state.tensor("payloads")

    assert (pose(change) - pose({})).abs().max() > 1e-3


def test_each_agent_of_each_env_accelerates_by_its_own_force_and_mass():
    env = scene("paper", [(-1, 0), (-1, 0.5)], changes={"drag": 0}).branch([0, 0])
    masses, forces = torch.tensor([[0.5, 2], [4, 1]]), torch.tensor([[1, 3], [0.2, 0.7]])
    env.set_state(agent_mass=masses, agent_capacity=forces)
    assert torch.allclose(drive(env, (1, 0), 3).final_state.agent_vel[..., 0], 0.3 * forces / masses, rtol=1e-5)


def test_unequal_agents_meet_at_the_sum_of_their_radii_and_go_on_with_their_momentum():
    env = scene("paper", [(-1, 1), (-0.7, 1)], velocities=[(0.5, 0), (-0.1, 0)], changes={"drag": 0}).branch([0, 0])
    env.set_state(agent_mass=[[3, 1], [1, 4]], agent_radius=[[0.02, 0.1], [0.06, 0.03]])
    state = drive(env, (0, 0), 8).final_state
    assert state.agent_vel[..., 0].flatten().tolist() == pytest.approx([0.35, 0.35, 0.02, 0.02], abs=1e-4)
    assert state.agent_pos[..., 0].diff().flatten().tolist() == pytest.approx([0.12, 0.09], abs=1e-4)


def test_a_chain_of_unequal_agents_pushes_with_its_whole_force():
    env = scene("paper", [(-1.11, 0), (-1.19, 0)], payload=(-1.005, 0))
    env.set_state(agent_radius=[0.03, 0.05], agent_mass=[2.5, 0.5], agent_capacity=[0.4, 2])
    assert drive(env, (1, 0), 50).final_state.payload_vel[0, 0] == pytest.approx(0.375 * 2.4 / 6, rel=1e-3)


def test_each_wall_of_an_oblong_arena_stops_each_agent_at_its_own_radius():
    env = scene("paper", [(2.3, 0), (-2.3, 0), (0, 1.4), (0, -1.4)], changes={"arena": [5, 3.2]})
    env.set_state(agent_radius=[0.02, 0.04, 0.06, 0.08])
    position = drive(env, [(1, 0), (-1, 0), (0, 1), (0, -1)], 12).final_state.agent_pos
    assert position.flatten().tolist() == pytest.approx([2.48, 0, -2.46, 0, 0, 1.54, 0, -1.52], abs=1e-5)


@pytest.mark.parametrize("dt", [0.02, 0.05, 0.1, 0.25, 0.5])
def test_the_same_force_for_the_same_seconds_goes_equally_far_for_the_same_energy_at_any_dt(dt):
    env = scene("paper", [(-1.4, 1)], changes={"dt": dt, "agents.battery": 50})
    state = drive(env, (1, 0), round(2 / dt)).final_state
    rate, effort = -math.log(0.75) / 0.1, 20 / math.sqrt(2)
    speed = 0.375 * (1 - math.exp(-2 * rate))
    assert state.agent_vel[0, 0, 0] == pytest.approx(speed, rel=1e-4)
    assert state.agent_pos[0, 0, 0] + 1.4 == pytest.approx(0.375 * 2 - speed / rate, rel=0.01)
    assert state.energy.item() == pytest.approx(effort, rel=1e-4)
    assert state.reward_sums[0, 3] == pytest.approx(-effort, rel=1e-4)
    assert state.agent_charge.item() == pytest.approx(1 - effort / 50, rel=1e-4)


@pytest.mark.parametrize("dt", [0.02, 0.1, 0.5])
def test_a_team_moves_the_payload_over_the_floor_equally_far_at_any_dt(dt):
    state = drive(scene("floor", BEHIND, changes={"dt": dt}), (1, 0), round(2 / dt)).final_state
    rate, top_speed = -math.log(0.75) / 0.1, 0.375 * (3 - 1.25) / 6
    assert state.payload_pos[0, 0] == pytest.approx(top_speed * (2 - (1 - math.exp(-2 * rate)) / rate), rel=0.01)
