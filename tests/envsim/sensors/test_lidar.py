import math

import numpy as np
import pytest
import shapely
import torch

from tests.scenes import SHAPES, drive, obstacles_in, payload_in, scene, started


def ranges(env):
    return env.observe()[0, :, 6:78]


def shapely_scan(origin, bodies, count):
    """Each ray's range, and the index of the body that it hits, or -1."""
    angles = np.arange(count) * 2 * np.pi / count
    rays = shapely.linestrings([[origin, origin + 2 * ray] for ray in np.stack([np.cos(angles), np.sin(angles)], 1)])
    distances = shapely.distance(shapely.Point(origin), shapely.intersection(rays[:, None], np.array(bodies)))
    distances = np.nan_to_num(distances, nan=np.inf)
    return distances.min(1).clip(max=2), np.where(np.isfinite(distances.min(1)), distances.argmin(1), -1)


UNEQUAL = {"agents.radius": [0.01, 0.06], "payload.size": [0.2, 0.35], "arena": [3.6, 3]}
SCENES = {shape: {"payload.shape": shape} for shape in SHAPES} | {
    "boxes, unequal agents, odd rays": UNEQUAL | {"payload.shape": ["T", "U", "disc"], "lidar.rays": 45},
    "polygons, unequal agents, odd rays": UNEQUAL | {"payload.shape": ["triangle", "L", "disc"], "lidar.rays": 37},
    "polygons, unequal agents": UNEQUAL | {"payload.shape": SHAPES, "lidar.rays": 50},
}


@pytest.mark.parametrize("name", SCENES)
def test_ranges_and_classes_agree_with_shapely_on_random_scenes(name):
    changes = {"obstacles.count": 3, "observation.ray_classes": True, "lidar.sees_walls": True, **SCENES[name]}
    env = started("floor", 3, 6, list(SCENES).index(name), changes)
    around = env.state.payload_pos[:, None] + 0.4 * (2 * torch.rand(3, 6, 2) - 1)  # some end up inside it
    obs, rays = env.set_state(agent_pos=around).double().numpy(), env.task.lidar.rays
    right, top = np.array(env.arena) / 2
    walls = shapely.box(-right, -top, right, top).exterior
    for index in range(3):
        payload, obstacles, centres = payload_in(env, index), obstacles_in(env, index), around[index].double().numpy()
        discs = shapely.buffer(shapely.points(centres), env.state.agent_radius[index].numpy(), quad_segs=128)
        for agent, origin in enumerate(centres):
            expected, hit = shapely_scan(origin, [payload, *np.delete(discs, agent), *obstacles, walls], rays)
            assert np.abs(obs[index, agent, 6 : 6 + rays] - expected).max() < 1e-4
            if expected.max() > 0:
                assert (obs[index, agent, 6 + rays :] == np.array([1, *[2] * 5, *[3] * 3, 4, 0])[hit]).all()


def test_hand_worked_scan():
    scan = ranges(scene("paper", [(-1, 0), (-1, 0.5)]))[0]
    assert scan[[0, 18, 36]].tolist() == pytest.approx([1 - 0.075, 0.5 - 0.02, 2])
    assert (scan < 2).sum() == 2


def test_turning_the_scene_by_5_degrees_shifts_the_scan_by_one_ray():
    def scan(turn):
        cos, sin = math.cos(turn), math.sin(turn)
        agents = [(x * cos - y * sin, x * sin + y * cos) for x, y in [(-0.4, 0.1), (-0.3, 0.17), (0.2, -0.5)]]
        return ranges(scene("floor", agents, angle=0.3 + turn))

    assert torch.allclose(scan(0).roll(1, -1), scan(math.radians(5)), atol=1e-4)


@pytest.mark.parametrize("order", [(-0.8, -0.5, 0.5), (0.5, -0.5, -0.8), (-0.5, -0.8, 0.5)])
def test_the_nearest_hit_wins_in_any_order(order):
    assert ranges(scene("paper", [(-1, 0), *[(x, 0) for x in order]]))[0, 0] == pytest.approx(0.18)


@pytest.mark.parametrize(
    "agents", [[(0.01, 0.02)], [(-0.075, 0)], [(0.075, 0.075)], [(-1, 0), (-1.01, 0)], [(-1, 0)] * 2]
)
def test_origins_on_or_inside_a_body_read_zero(agents):
    assert (ranges(scene("paper", agents)) == 0).all()


@pytest.mark.parametrize(("y", "expected"), [(0.07, 0.925), (0.075, 0.925), (0.076, 2)])
def test_rays_parallel_to_an_edge(y, expected):
    scan = ranges(scene("paper", [(-1, y)]))[0]
    assert scan[[0, 36]].tolist() == pytest.approx([expected, 2])


def test_a_ray_aimed_at_a_corner_does_not_slip_through():
    assert ranges(scene("paper", [(-0.5, -0.5)]))[0, 9] == pytest.approx(0.425 * math.sqrt(2))


def test_the_lidar_can_look_through_teammates():
    assert ranges(scene("paper", [(-1, 0), (-0.5, 0)], changes={"lidar.sees_agents": False}))[0, 0] == pytest.approx(
        0.925
    )


def test_noise_and_dropout_have_their_set_size():
    def scans(changes):
        env = scene("floor", [(-0.3, 0)], changes=changes)
        return torch.stack([drive(env, (0, 0), 1).obs[0, 0, 6:] for _ in range(150)])

    clean = ranges(scene("floor", [(-0.3, 0)]))[0]
    errors = scans({"lidar.noise": 0.02}) - clean
    assert errors[:, clean < 2].std() == pytest.approx(0.02, rel=0.06)
    assert (errors[:, clean == 2] == 0).all()
    assert (scans({"lidar.dropout": 0.2})[:, clean < 2] == 2).float().mean() == pytest.approx(0.2, abs=0.03)
