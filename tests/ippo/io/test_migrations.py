"""The answers are 0.2.0's own: what its envs did next from each stored state, and what its policies chose."""

from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from envsim import load_task
from envsim.config import limits
from envsim.config.schema import build, flatten, to_plain
from envsim.scene.regions import plan_regions
from experiments.config import Config
from experiments.needs import tasks_of
from experiments.training import make_trainer
from ippo import load_policy
from ippo.io import checkpoints
from ippo.io.migrations.checkpoint import migrated
from ippo.io.migrations.task import migrated_task

FIXTURES = Path(__file__).parents[2] / "fixtures"
DT = FIXTURES / "format-2-dt"  # dt 0.05 and 0.2 in a mix: batteries, wheels, four shapes, a map, misplaced regions
OBSTACLES = FIXTURES / "format-2-obstacles"  # MADDPG among random obstacles, in an arena of 20 m
SHIPPED = FIXTURES / "format-2-shipped"  # `scan_detail` with and without ray classes


def resumed(folder):
    training = checkpoints.read(folder / "checkpoint.pt")["training"]
    trainer = make_trainer(build(Config, training["config"]))
    trainer.load_state_dict(training["trainer"])
    return trainer


def assert_followed(now, then):
    """Contacts magnify rounding errors in some envs, so only half must be exact."""
    errors = (now - then).abs().reshape(len(now), -1).amax(1)
    assert errors.median() < 1e-3 and errors.max() < 0.2


@pytest.mark.parametrize(("folder", "group", "effort"), [(DT, 0, 0.5), (DT, 1, 2), (OBSTACLES, 0, 1)])
def test_a_stored_env_goes_on_as_it_did(folder, group, effort):
    env, then = resumed(folder).groups.envs[group], torch.load(folder / "answers.pt")[group]
    for index, actions in enumerate(then["actions"]):
        step = env.step(actions)
        now = {name: getattr(env.state, name) for name in ("agent_pos", "payload_pos", "payload_angle")}
        for name, values in (now | {"reward": step.reward}).items():
            assert_followed(values, then[name][index])
        assert torch.equal(env.state.alive, then["alive"][index])
    assert_followed(step.obs, then["obs"])
    torch.testing.assert_close(env.state.energy, effort * then["energy"])


@pytest.mark.parametrize("folder", [DT, OBSTACLES])
def test_a_stored_policy_acts_as_it_did(folder):
    for then in torch.load(folder / "answers.pt"):
        torch.testing.assert_close(load_policy(folder)(then["obs"]), then["policy_actions"])


@pytest.mark.parametrize("name", ["generalist", "navigator"])
def test_a_policy_that_was_shipped_acts_as_it_did(name):
    actor, then = load_policy(SHIPPED / f"{name}.pt"), torch.load(SHIPPED / "answers.pt")[name]
    torch.testing.assert_close(actor(then["obs"]), then["actions"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("folder", [FIXTURES / "format-1", FIXTURES / "format-2"])
def test_no_setting_of_a_stored_run_is_left_to_todays_default(folder):
    """A new setting needs an entry in FORMER_DEFAULTS."""
    content = checkpoints.read(folder / "checkpoint.pt")
    assert flatten(content["training"]["config"]).keys() == flatten(to_plain(Config())).keys()
    assert content["network"] == content["training"]["config"]["network"]
    assert content["training"]["config"]["aids"]["lidar_noise"] == 0


def test_only_a_spare_that_was_used_has_its_envs_key():
    (env,) = checkpoints.read(OBSTACLES / "checkpoint.pt")["training"]["trainer"]["processes"][0]["envs"]
    assert len({*env["state"]["episode"]["key"].tolist(), *env["spare"]["episode"]["key"].tolist()}) == 6

    old = torch.load(OBSTACLES / "checkpoint.pt")
    (env,) = old["training"]["trainer"]["processes"][0]["envs"]
    for name, rows in env["state"].items():
        rows[..., 1] = env["spare"]["state"][name][..., 1]
    (env,) = migrated(old)["training"]["trainer"]["processes"][0]["envs"]
    assert (env["state"]["episode"]["key"] == env["spare"]["episode"]["key"]).tolist() == [False, True, False]


def test_an_env_group_keeps_the_density_that_beat_its_mass():
    assert {task.payload.density for task in tasks_of(resumed(DT)._recipe)} == {(20, 20)}


def test_curves_take_todays_names_and_unit_of_effort():
    old = torch.load(DT / "checkpoint.pt")
    old["training"]["curves"] = [{"squad_2/length": 5, "episode/energy": 40, "episode/paper_return": 96}]
    assert migrated(old)["training"]["curves"] == [
        {"group_2/length": 5, "episode/energy": 20, "episode/paper_return": 98}
    ]


@given(st.floats(0.01, 1), st.floats(0.01, 0.6))
def test_any_dt_keeps_its_top_speed_and_its_coasting(dt, drag):
    task = migrated_task(load_task("paper", {"dt": dt, "drag": drag, "agents.capacity": 1}))
    assert task.agents.mean_force * limits.top_speed_time(task) == pytest.approx(dt * (1 / drag - 1 / 4))
    assert limits.coasting(task, dt) == pytest.approx(1 - drag)


def test_the_strongest_drag_at_the_shortest_step_still_opens():
    assert migrated_task(load_task("paper", {"dt": 0.001, "drag": 0.9})).drag < 1


@pytest.mark.parametrize(
    ("changes", "body", "region"),
    [
        ({"goal.x": [5, 6]}, "goal", (1.393934, 1.393934, -1.35, 1.35)),
        ({"agents.y": [-9, -2]}, "agents", (-1.48, -0.75, -1.48, -1.48)),
        ({"payload.x": [-1, 1]}, "payload", (-0.623934, 0.473934, -1.2, 1.2)),
    ],
)
def test_a_region_that_was_moved_stays_where_it_was_moved_to(changes, body, region):
    regions = plan_regions(migrated_task(load_task("paper", changes)))
    assert getattr(regions, body) == pytest.approx(region) and regions.in_a_row


def test_a_goal_that_was_moved_to_a_wall_finds_room_though_obstacles_now_spread_the_regions():
    old = load_task("paper", {"arena": 4, "obstacles.count": 8, "payload.size": 0.3, "goal.x": [2.8, 3.4]})
    assert min(plan_regions(migrated_task(old)).arena) >= 4


@pytest.mark.parametrize("source", ["paper", "floor"])
@pytest.mark.parametrize("obstacles", [0, 4, 12])
def test_a_task_that_means_what_it_did_is_left_alone(source, obstacles):
    task = load_task(source, {"obstacles.count": obstacles})
    assert migrated_task(task) == task
