"""Every ray hits a wall here, so each reading less the clean one is an error."""

import pytest
import scipy.stats
import torch

from tests.scenes import drive, started

ROOM = {"lidar.sees_walls": True, "lidar.range": 5, "lidar.sees_agents": False}
PLACES = [(-1, -0.5), (-1, 0), (-1, 0.5)]


def readings(changes, envs=64, steps=12, **fields):
    """Scans [steps, envs, agents, rays] of agents that stand still, and the clean ones [envs, agents, rays]."""
    env, clean = (started("paper", envs, changes=ROOM | own) for own in (changes, {}))
    env.set_state(agent_pos=PLACES, **fields)
    scans = torch.stack([drive(env, (0, 0), 1).obs[..., 6:78] for _ in range(steps)])
    return scans, clean.set_state(agent_pos=PLACES)[..., 6:78]


def correlation(a, b):
    return torch.corrcoef(torch.stack([a.flatten(), b.flatten()]).double())[0, 1].abs()


def test_errors_have_no_bias_and_are_close_to_normal():
    scans, clean = readings({"lidar.noise": 0.02})
    errors = (scans - clean).flatten() / 0.02
    assert [errors.mean(), errors.std()] == pytest.approx([0, 1], abs=0.01)
    assert scipy.stats.kstest(errors, "norm").statistic < 0.015


def test_each_agent_of_each_env_has_its_own_noise_and_dropout():
    levels = torch.tensor([[0, 0.01, 0.05], [0.03, 0, 0.002]])
    scans, clean = readings({}, envs=2, steps=40, lidar_noise=levels)
    assert torch.allclose((scans - clean).std((0, 3)), levels, rtol=0.05, atol=0)
    shares = torch.tensor([[0, 0.1, 1], [0.5, 1, 0]])
    scans, clean = readings({}, envs=2, steps=40, lidar_dropout=shares)
    lost = (scans == 5).float().mean((0, 3))
    assert torch.allclose(lost, shares, atol=0.03) and torch.equal(lost[shares % 1 == 0], shares[shares % 1 == 0])
    assert ((scans == 5) | (scans == clean)).all()


@pytest.mark.parametrize("changes", [{"lidar.noise": 0.02}, {"lidar.dropout": 0.3}], ids=["noise", "dropout"])
def test_errors_are_independent_between_steps_envs_agents_and_rays(changes):
    scans, clean = readings(changes)
    errors = scans - clean if "lidar.noise" in changes else (scans == 5).float()
    shifts = [(1, 0, 0, 0), (2, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (1, 0, -1, 0), (1, 0, 0, -1), (0, 0, 1, -1)]
    for shift in [*shifts, *((0, 0, 0, rays) for rays in range(1, 37))]:
        assert correlation(errors, errors.roll(shift, (0, 1, 2, 3))) < 0.015, shift  # 4 standard errors


def test_losing_rays_does_not_bias_those_that_are_left():
    scans, clean = readings({"lidar": {"noise": 0.02, "dropout": 0.5}})
    errors = (scans - clean)[scans < 5] / 0.02
    assert [errors.mean(), errors.std()] == pytest.approx([0, 1], abs=0.015)


def test_ranges_are_rounded_to_the_resolution():
    scans, clean = readings({"lidar.resolution": 0.03}, steps=1)
    assert (scans - clean).abs().max() == pytest.approx(0.015, abs=1e-4)
    assert torch.allclose(scans / 0.03, (scans / 0.03).round(), atol=1e-4)


def test_readings_stay_within_the_lidars_range_and_a_lost_ray_has_no_class():
    env = started(changes={"lidar": {"noise": 1, "sees_walls": True}, "observation.ray_classes": True})
    ranges = env.observe()[..., 6:78]
    assert ranges.min() == 0 and ranges.max() == 2
    assert not env.set_state(lidar_dropout=1)[..., 78:].any()
