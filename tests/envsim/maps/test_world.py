"""A map as the world: rays, collisions, layouts and routes, against shapely's geometry."""

import math

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from envsim import InputError, make_env
from envsim.maps.ros import read_map
from envsim.terms.observations import observation_layout
from heuristics.pushers.teacher import Teacher
from tests.maps import OFFICE, write_map, write_rooms
from tests.scenes import drive, started

EXACT = {"lidar": {"noise": 0, "dropout": 0, "min_range": 0, "mount": 0, "sees_agents": False, "teammate_radius": None}}


def walls_of(path):
    grid = read_map(path)
    x, y = (grid.corner + np.argwhere(grid.solid) * grid.cell).T
    return shapely.union_all(shapely.box(x, y, x + grid.cell, y + grid.cell), grid_size=1e-6)


def distance_along(walls, origin, angle, most):
    ray = shapely.LineString([origin, origin + most * np.array([math.cos(angle), math.sin(angle)])])
    return min(most, shapely.Point(origin).distance(hit)) if (hit := ray.intersection(walls)) else most


@pytest.mark.parametrize("rays", [72, 7, 90])
def test_rays_stop_where_shapely_says(tmp_path, rays):
    pixels = np.where(np.random.default_rng(rays).random((120, 160)) < 0.004, 0, 254)
    pixels[:, 100:] = np.where(np.eye(120, 60), 0, 254)  # a wall whose cells meet only at their corners
    path = write_map(tmp_path, pixels, origin=[30, -20, 0])
    changes = EXACT | {"map": path, "lidar.rays": rays, "payload": {"size": 0.05}, "goal.distance": None}
    env = make_env("turtlebot3", 3, 2, compile=False, changes=changes)
    ranges, walls = env.reset()[..., observation_layout(env.task)["ranges"]].numpy(), walls_of(path)
    for (e, a, ray), found in np.ndenumerate(ranges):
        origin, angle = (
            env.state.agent_pos[e, a].double().numpy(),
            env.state.agent_heading[e, a] + math.tau * ray / rays,
        )
        body = shapely.Point(env.state.payload_pos[e]).buffer(0.05)
        nearby = [distance_along(walls, origin, angle + nudge, 3.5) for nudge in (-1e-4, 0, 1e-4)]
        assert min(nearby) - 1e-3 < found < max(nearby) + 1e-3 or distance_along(body, origin, angle, 3.5) < 3.5


def test_a_force_drives_a_disc_along_a_wall_and_not_through_it():
    env = started("floor", 1, 1, changes={"map": OFFICE, "agents.radius": 0.1, "max_steps": 1000})
    env.set_state(agent_pos=[(1.0, -1.0)], payload_pos=(-1, 1), goal_pos=(4, 0))
    assert drive(env, (1, -1), 60).final_state.agent_pos[0, 0].tolist() == pytest.approx([1.4, -1.9], abs=0.03)


@pytest.mark.slow
def test_a_payload_is_stopped_by_a_wall_and_by_a_post_that_meets_its_face(tmp_path):
    path = write_rooms(tmp_path, 6, 4, [(3, 1.95, 3.05, 2.0)])
    changes = {"map": path, "payload": {"shape": "square", "size": 0.6, "friction": 0, "turns": False, "angle": 0}}
    env = started("floor", 2, 1, changes=changes | {"drag": 0, "max_steps": 1000})
    env.set_state(agent_pos=[(0.5, 3.5)], payload_pos=[(2, 2), (2, 1)], payload_vel=(0.5, 0), goal_pos=(1, 3))
    assert drive(env, (0, 0), 90).final_state.payload_pos[:, 0].tolist() == pytest.approx([2.7, 5.7], abs=0.03)


@given(st.integers(0, 1000))
def test_bodies_start_on_the_floor_and_routes_keep_off_the_walls(seed):
    state, walls = started("turtlebot3", 2, 3, seed, {"map": OFFICE, "lidar.rays": 8}).state, walls_of(OFFICE)
    for env in range(2):
        route = shapely.LineString(state.route.points.stack(-1)[:, env])
        assert route.distance(walls) > 0.15 and 1.3 < route.length < 7.3
        assert math.dist(route.coords[0], state.payload_pos[env]) <= 0.301
        assert math.dist(route.coords[-1], state.goal_pos[env]) < 1e-5
        assert shapely.Point(state.payload_pos[env]).distance(walls) > 0.45
        for agent in range(3):
            own = shapely.LineString(state.approaches.points.stack(-1)[:, agent, env])
            assert own.distance(walls) > 0.06 and math.dist(own.coords[0], state.agent_pos[env, agent]) < 1e-5


@pytest.mark.slow
def test_the_teacher_leaves_a_dead_end_by_its_route(tmp_path):
    path = write_rooms(tmp_path, 6, 4, [(2, 1, 2.1, 3), (0.8, 1, 2, 1.1), (0.8, 2.9, 2, 3)])
    regions = {"agents": {"x": 1.7, "y": 2}, "payload": {"x": 3.5, "y": 2}, "goal": {"x": 5, "y": 2}}
    env, teacher = started("floor", 1, 1, changes={"map": path, "lidar.rays": 8, **regions}), Teacher()
    memory = teacher.start(env)
    for _ in range(200):
        actions, memory = teacher.act({"state": env.state}, memory)
        env.step(actions)
        if (env.state.agent_pos[0] - env.state.payload_pos).norm() < 0.5:
            return
    pytest.fail(f"it came no farther than {env.state.agent_pos}")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"payload": {"x": 1.55, "y": -1.5}}, "payload.x and payload.y lie in a wall"),
        ({"agents": {"x": 40, "y": 0}}, "agents.x and agents.y lie in a wall"),
        ({"payload": {"x": -0.5, "y": 0, "size": 1.4}, "goal": {"x": 3.5, "y": 0}}, "cannot reach its goal"),
        ({"obstacles.map": [{"at": [0, 0], "disc": 0.2}]}, "either 'map' or 'obstacles.map'"),
        ({"map": "nowhere.yaml"}, "nowhere.yaml"),
    ],
)
def test_a_job_that_cannot_be_done_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        started("turtlebot3", changes={"map": OFFICE} | changes)


@pytest.mark.slow
def test_the_compiled_step_agrees_with_the_eager_one():
    changes = {"map": OFFICE, "max_steps": 12}
    eager, compiled = (make_env("turtlebot3", 19, 3, compile=mode, changes=changes) for mode in (False, True))
    eager.reset(), compiled.reset()
    for _ in range(15):
        compiled.state, actions = eager.state, torch.rand(19, 3, 2) * 2 - 0.8
        errors = (compiled.step(actions).final_obs - eager.step(actions).final_obs).abs()
        assert (~(errors < 2e-3)).float().mean() < 1e-3  # rays that graze
    assert compiled.is_compiled
