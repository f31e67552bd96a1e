import itertools

import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from envsim import InputError, make_env
from envsim.state import Load
from tests.scenes import SHAPES, as_shapely, deepest_overlap, drive, scene


def layouts(task, envs, agents=3, seed=0, changes=None):
    env = make_env(task, envs, agents, seed, compile=False, changes=changes)
    env.reset()
    return env


@pytest.mark.parametrize(
    ("task", "payload", "goal"),
    [("paper", [-0.6, -1.2, 0, 1.2], [0.75, -1.35, 1.35, 1.35]), ("floor", [-0.5, -1, 0, 1], [0.75, -1, 1.2, 1])],
)
def test_presets_fill_their_stated_regions(task, payload, goal):
    state = layouts(task, 4000).state

    def bounds(points):
        return [*points.amin(0).tolist(), *points.amax(0).tolist()]

    assert bounds(state.payload_pos) == pytest.approx(payload, abs=0.01)
    assert bounds(state.goal_pos) == pytest.approx(goal, abs=0.01)
    assert bounds(state.agent_pos[:, 0]) == pytest.approx([-1.48, -1.48, -0.75, 1.48], abs=0.01)
    assert bounds(state.capacity.view(-1, 1)) == pytest.approx([0.8, 1.2], abs=0.01)


@given(
    st.integers(1, 300),
    st.floats(0.05, 1),
    st.sampled_from(SHAPES),
    st.integers(0, 6),
    st.sampled_from(["random", "even"]),
)
def test_nothing_starts_in_overlap_or_finished(agents, size, shape, obstacles, formation):
    changes = {"payload": {"size": size, "shape": shape}, "obstacles.count": obstacles, "agents.formation": formation}
    env = layouts("floor", 6, agents, changes=changes)
    assert deepest_overlap(env) < 1e-5
    assert ((env.state.payload_pos - env.state.goal_pos).norm(dim=1) > 0.15).all()


@pytest.mark.parametrize(("size", "count", "grows"), [(0.3, 4, False), (0.5, 4, True), (0.3, 12, True)])
def test_random_obstacles_keep_twice_the_payloads_size_apart(size, count, grows):
    env = layouts("floor", 40, changes={"payload.size": size, "obstacles.count": count})
    assert (env.arena > 3) == grows
    scenes = [as_shapely(env.state.obstacle_bodies(), index) for index in range(40)]
    for bodies in scenes:
        assert min(a.distance(b) for a, b in itertools.combinations(bodies, 2)) >= 2 * size - 1e-4
        assert max(abs(x) for x in shapely.total_bounds(bodies)[::2]) <= env.arena / 4 + 1e-4
    assert len({round(bodies[0].centroid.y, 3) for bodies in scenes}) > 20
    assert 0.3 < (env.state.obstacle_bodies().radius > 0).float().mean() < 0.7


def test_payloads_differ_within_a_batch():
    changes = {"shape": ["square", "disc"], "size": [0.2, 0.4], "density": 50, "friction": [0.1, 0.5]}
    state = layouts("floor", 16, changes={"payload": changes}).state
    load = Load(*state.load)
    areas = torch.tensor([as_shapely(state.payload_bodies(), index)[0].area for index in range(16)])
    assert torch.allclose(load.mass, 50 * areas, rtol=1e-4)
    assert len((load.friction / load.mass).unique()) == len(areas.unique()) == 16
    assert (state.payload_bodies().radius > 0).unique().tolist() == [False, True]


def test_an_even_formation_is_evenly_spaced_on_the_left():
    position = layouts("floor", 1, 4, changes={"agents.formation": "even"}).state.agent_pos[0]
    assert torch.allclose(position, torch.tensor([[-1.48, y] for y in (-1.11, -0.37, 0.37, 1.11)]))


def test_teams_of_any_size_meet_the_same_scenes():
    assert torch.equal(layouts("floor", 8, 2).state.payload, layouts("floor", 8, 50).state.payload)


MAP = [{"at": [0, 0], "box": [0.6, 0.2], "angle": 90}, {"at": [1, 0.5], "disc": 0.3}]


def test_a_map_is_placed_as_written_and_nothing_starts_on_it():
    env = layouts("floor", 200, changes={"obstacles.map": MAP})
    box, disc = as_shapely(env.state.obstacle_bodies(), 7)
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
        ({"goal.x": -0.6}, "no room to start"),
        ({"obstacles.map": [{"at": [-1, 0], "disc": 0.2}]}, "where the agents start"),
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
