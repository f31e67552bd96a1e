import itertools

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from envsim import Env, InputError, load_task, make_env
from envsim.scene.disturbances import Disturbances
from tests.scenes import SHAPES, anywhere, deepest_overlap, drive, obstacles_in, payload_in, scene, started


def bounds(points):
    return [*points.amin(0).tolist(), *points.amax(0).tolist()]


@pytest.mark.parametrize(
    ("task", "payload", "goal"),
    [("paper", [-0.6, -1.2, 0, 1.2], [0.75, -1.35, 1.35, 1.35]), ("floor", [-0.5, -1, 0, 1], [0.75, -1, 1.2, 1])],
)
def test_presets_fill_their_stated_regions(task, payload, goal):
    state = started(task, 4000).state
    assert bounds(state.payload_pos) == pytest.approx(payload, abs=0.01)
    assert bounds(state.goal_pos) == pytest.approx(goal, abs=0.01)
    assert bounds(state.agent_pos[:, 0]) == pytest.approx([-1.48, -1.48, -0.75, 1.48], abs=0.01)
    assert bounds(state.agent_capacity.reshape(-1, 1)) == pytest.approx([0.8, 1.2], abs=0.01)


@given(
    st.integers(1, 300),
    st.floats(0.05, 1),
    st.sampled_from(SHAPES),
    st.integers(0, 6),
    st.sampled_from(["random", "even"]),
)
def test_nothing_starts_in_overlap_or_finished(agents, size, shape, obstacles, formation):
    changes = {"payload": {"size": size, "shape": shape}, "obstacles.count": obstacles, "agents.formation": formation}
    env = started("floor", 6, agents, changes=changes)
    assert deepest_overlap(env) < 1e-5
    assert ((env.state.payload_pos - env.state.goal_pos).norm(dim=1) > 0.15).all()


@pytest.mark.parametrize(
    ("size", "count", "grows"), [(0.3, 4, False), (0.5, 4, True), pytest.param(0.3, 12, True, marks=pytest.mark.slow)]
)
def test_random_obstacles_keep_twice_the_payloads_size_apart(size, count, grows):
    env = started("floor", 40, changes={"payload.size": size, "obstacles.count": count})
    assert (env.arena.width > 3) == grows
    scenes = [obstacles_in(env, index) for index in range(40)]
    for bodies in scenes:
        assert min(a.distance(b) for a, b in itertools.combinations(bodies, 2)) >= 2 * size - 1e-4
        assert max(abs(x) for x in shapely.total_bounds(bodies)[::2]) <= env.arena.width / 4 + 1e-4
    assert len({round(bodies[0].centroid.y, 3) for bodies in scenes}) > 20
    assert 0.3 < (env.state.obstacles.radius > 0).float().mean() < 0.7


def test_payloads_differ_within_a_batch():
    changes = {"shape": ["square", "disc"], "size": [0.2, 0.4], "density": 50, "friction": [0.1, 0.5]}
    env = started("floor", 16, changes={"payload": changes})
    state, areas = env.state, torch.tensor([payload_in(env, index).area for index in range(16)])
    assert torch.allclose(state.payload_mass, 50 * areas, rtol=1e-4)
    assert len(state.payload_friction.unique()) == len(areas.unique()) == 16
    assert (state.payload_bodies().shape.radius > 0).unique().tolist() == [False, True]


def test_an_even_formation_is_evenly_spaced_on_the_left():
    position = started("floor", 1, 4, changes={"agents.formation": "even"}).state.agent_pos[0]
    assert torch.allclose(position, torch.tensor([[-1.48, y] for y in (-1.11, -0.37, 0.37, 1.11)]))


def test_teams_of_any_size_meet_the_same_scenes():
    few, many = (started("floor", 8, agents).state for agents in (2, 50))
    assert all(torch.equal(few.tensor(part), many.tensor(part)) for part in ("payloads", "goals"))


MAP = [{"at": [0, 0], "box": [0.6, 0.2], "angle": 90}, {"at": [1, 0.5], "disc": 0.3}]


def test_a_map_is_placed_as_written_and_nothing_starts_on_it():
    env = started("floor", 200, changes={"obstacles.map": MAP})
    box, disc = obstacles_in(env, 7)
    assert [*box.bounds, *disc.bounds] == pytest.approx([-0.1, -0.3, 0.1, 0.3, 0.85, 0.35, 1.15, 0.65], abs=1e-5)
    assert deepest_overlap(env) < 0
    assert shapely.distance(shapely.points(env.state.goal_pos.tolist()), disc).min() > 0.2


def test_obstacles_stop_the_payload_and_moving_ones_push_it():
    pushed = scene("floor", [(-0.67, 0)], payload=(-0.5, 0), changes={"obstacles.map": MAP, "agents.capacity": 3})
    assert drive(pushed, (1, 0), 40).final_state.payload_pos[0].tolist() == pytest.approx([-0.25, 0], abs=0.003)
    ram = [{"at": [0.3, 0], "box": [0.2, 0.2], "sweep": [0, 0.4]}]
    swept = scene("floor", [(-1, 0)], payload=(0.3, 0.3), changes={"obstacles.map": ram})
    assert drive(swept, (0, 0), 90).final_state.payload_pos[0].tolist() == pytest.approx([0.3, 0.65], abs=0.003)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"agents": {"count": 100, "radius": 0.1}}, "do not fit their start region"),
        ({"payload.size": 3}, "does not fit an arena"),
        (
            {"goal": {"x": -0.3, "y": 0}, "payload": {"x": [-0.35, -0.25], "y": 0}},
            "no room to start away from the goal",
        ),
        ({"obstacles.map": [{"at": [-1.1, 0], "box": [0.8, 3]}]}, "the agents have no room"),
        (
            {"agents": {"count": 4, "x": [-0.1, 0.1], "y": [-0.1, 0.1]}, "payload": {"x": 0, "y": 0}},
            "agents have no room",
        ),
        ({"goal.x": [5, 6]}, "goal.x lies outside the arena"),
        ({"goal.x": [5, 6], "obstacles.count": 12}, "goal.x lies outside the arena"),
        ({"goal.y": 1.3}, "goal.y lies outside the arena, or too near its wall"),
        ({"payload.y": [-3, -2]}, "payload.y lies outside the arena"),
        ({"agents.x": [-4, -1.49]}, "agents.x lies outside the arena"),
        ({"arena": [1.8, 3]}, "goal.x lies outside the arena"),
        ({"obstacles.map": [{"at": [-0.2, 0], "box": [0.6, 2.5]}]}, "no room for the payload"),
        ({"obstacles.map": [{"at": [0.3, 0], "disc": 0.2, "sweep": [0, 1.2]}]}, "crush"),
    ],
)
def test_a_layout_that_cannot_fit_is_refused_with_the_reason(changes, reason):
    with pytest.raises(InputError, match=reason):
        make_env("floor", changes=changes)


def test_a_batch_beyond_the_memory_limit_is_refused_before_it_is_allocated():
    with pytest.raises(InputError, match="GiB"):
        make_env("paper", 10**9)


def test_a_region_that_reaches_beyond_the_arena_keeps_the_part_that_fits():
    state = started("paper", 4000, changes={"goal": {"x": [1, 6], "y": [-9, 0]}}).state
    edge = 1.5 - 0.15 / 2**0.5
    assert bounds(state.goal_pos) == pytest.approx([1, -edge, edge, 0], abs=0.01)


def test_obstacles_in_a_large_arena_lie_among_the_start_regions():
    env = started("floor", 200, changes={"arena": 20, "obstacles.count": 4})
    assert env.arena == (20, 20)
    assert bounds(env.state.obstacle_pos.flatten(0, 1)) == pytest.approx([-0.6, -1.35, 0.6, 1.35], abs=0.15)


def assert_starts_are_free(env):
    right, top = np.array(env.arena) / 2 + 1e-5
    floor, state = shapely.box(-right, -top, right, top), env.state
    for index in range(env.num_envs):
        payload, obstacles = payload_in(env, index), obstacles_in(env, index)
        centres, radii = shapely.points(state.agent_pos[index].numpy()), state.agent_radius[index].numpy()
        gaps = shapely.distance(centres[:, None], centres) - radii[:, None] - radii + np.eye(len(radii))
        assert gaps.min() > -1e-5
        assert (radii - 1e-5 < shapely.distance(centres[:, None], [payload, *obstacles, floor.exterior]).T).all()
        assert shapely.contains(floor, [payload, *centres]).all()
        assert not shapely.intersects(payload, obstacles).any()
        goal = shapely.Point(state.goal_pos[index].tolist())
        assert floor.contains(goal) and not shapely.intersects(goal, obstacles).any()
    assert not drive(env, (0, 0), 1).terminated.any()


@pytest.mark.slow
@given(
    task=st.sampled_from(["paper", "floor"]),
    width=st.floats(1.5, 8),
    depth=st.floats(1.5, 8),
    agents=st.integers(1, 24),
    radius=st.floats(0.02, 0.08),
    size=st.floats(0.1, 0.5),
    obstacles=st.sampled_from([{}, {"count": 1}, {"count": 5}, {"count": 3, "moving": 2}, {"map": MAP}]),
    seed=st.integers(0, 99),
)
def test_bodies_start_anywhere_that_is_free(task, width, depth, agents, radius, size, obstacles, seed):
    bodies = {"agents.radius": [0.02, radius], "payload": {"size": [0.1, size], "shape": SHAPES, "angle": [0, 360]}}
    try:
        env = started(task, 12, agents, seed, anywhere(width, depth) | bodies | {"obstacles": obstacles})
    except InputError as error:  # only a small arena has too little room around a map
        assert "map" in obstacles and max(width, depth) < 2.5 and "no room" in str(error)
        return
    assert_starts_are_free(env)


def test_obstacles_keep_off_a_payload_that_starts_near_the_goals_region():
    regions = {"agents.x": [-1.4, -0.3], "payload.x": [-0.3, -0.2], "goal.x": [-0.1, 0.1], "obstacles.count": 3}
    assert_starts_are_free(started("floor", 60, changes=regions))


@pytest.mark.parametrize("obstacles", [{}, {"count": 3}, {"map": MAP}], ids=["empty", "random", "map"])
def test_starts_anywhere_fill_an_oblong_arena(obstacles):
    state = started("floor", 3000, changes=anywhere(6, 2.4) | {"obstacles": obstacles}).state
    corner = 0.3 / 2**0.5
    for points, margin in (state.agent_pos[:, 0], 0.02), (state.payload_pos, corner + 0.08), (state.goal_pos, corner):
        right, top = 3 - margin, 1.2 - margin
        assert bounds(points) == pytest.approx([-right, -top, right, top], abs=0.02)
        counts, _ = torch.histogramdd(points.contiguous(), bins=[4, 2], range=[-right, right, -top, top])
        assert counts.min() > 0.4 * counts.mean()  # the map's disc takes half of a bin


def test_an_arena_with_room_for_its_obstacles_keeps_its_size():
    env = started("floor", 40, changes=anywhere(6, 3) | {"agents.radius": [0.03, 0.08], "obstacles.count": 8})
    assert env.arena == (6, 3)
    assert_starts_are_free(env)


def test_a_task_that_is_accepted_never_runs_out_of_layouts():
    """About one draw in a hundred is valid here, which is where tasks are refused."""
    for reach in 0.1715, 0.1718, 0.172, 0.1725:
        changes = {"goal": {"x": 0, "y": 0}, "payload": {"x": [0, reach], "y": 0}}
        try:
            env = make_env("floor", 64, compile=False, changes=changes)
        except InputError:
            assert reach < 0.1725
            continue
        for seed in range(4):
            env.reset(seed)
            assert env.state.payload_pos[:, 0].min() >= 0.17 - 1e-6


def test_properties_differ_between_agents_envs_and_episodes():
    changes = {"agents": {"radius": [0.02, 0.05], "mass": [1, 3]}, "lidar": {"noise": [0, 0.1], "dropout": [0.1, 0.2]}}
    env = started("paper", 500, changes=changes | {"max_steps": 1})
    first = env.state
    drive(env, (0, 0), 1)
    ranges = {"agent_radius": [0.02, 0.05], "agent_mass": [1, 3], "lidar_noise": [0, 0.1], "lidar_dropout": [0.1, 0.2]}
    for name, (low, high) in ranges.items():
        values = torch.stack([getattr(first, name), getattr(env.state, name)]).flatten()
        assert bounds(values[:, None]) == pytest.approx([low, high], abs=0.01 * (high - low))
        assert len(values.unique()) > 0.99 * len(values)


@pytest.mark.parametrize("radius", [0.02, 0.05, 0.15])
def test_phantoms_hide_the_payload_from_large_robots_no_more_than_from_small_ones(radius):
    task = load_task("paper", {"agents": {"count": 1, "radius": radius}, "observation.ray_classes": True})
    alone, crowded = (Env(task, 400, compile=False, disturbances=Disturbances(phantoms=count)) for count in (0, 32))
    alone.reset(), crowded.reset()
    classes = crowded.set_state(agent_pos=alone.state.agent_pos)[..., 78:]
    assert (classes == 2).any(-1).float().mean() > 0.1
    assert (classes == 1).sum() > 0.55 * (alone.observe()[..., 78:] == 1).sum()


def test_only_a_share_of_episodes_is_disturbed_and_none_gets_a_better_lidar_than_its_task():
    task = load_task("paper", {"lidar.noise": [0.002, 0.004]})
    env = Env(task, 2000, compile=False, disturbances=Disturbances(16, lidar_noise=0.05, lidar_dropout=0.1, share=0.4))
    obs, state = env.reset(), env.state
    has_phantoms, has_errors = (state.phantoms.offset.x < 100).any(0), (state.lidar_dropout > 0).any(1)
    assert has_phantoms.float().mean() == pytest.approx(0.4, abs=0.03)
    assert has_errors.float().mean() == pytest.approx(0.3, abs=0.03)
    assert (has_errors & ~has_phantoms).sum() <= 2  # a few draw no phantom
    assert bounds(state.lidar_noise[~has_errors].view(-1, 1)) == pytest.approx([0.002, 0.004], abs=1e-4)
    assert bounds(state.lidar_noise[has_errors].view(-1, 1)) == pytest.approx([0.002, 0.05], abs=1e-3)
    assert obs.isfinite().all()
