import json

import pytest

from envsim import load_task, make_env
from envsim.config.schema import flatten, to_plain
from ippo.io.metadata import describe
from ippo.models.actor import Actor
from ippo.settings import Network

OTHER_VALUES = {
    "arena": 4,
    "dt": 0.05,
    "drag": 0.1,
    "contact_friction": 0.5,
    "agents.radius": 0.05,
    "agents.mass": 2,
    "agents.capacity": 2,
    "agents.capacities": [1, 2],
    "agents.force_limit": "length",
    "agents.drive": "holonomic",
    "agents.turn_rate": 90,
    "agents.grip": 1,
    "agents.delay": 2,
    "agents.battery": 100,
    "lidar.rays": 36,
    "lidar.range": 1,
    "lidar.sees_agents": False,
    "lidar.sees_walls": True,
    "lidar.noise": 0.01,
    "lidar.dropout": 0.1,
    "lidar.resolution": 0.001,
    "lidar.min_range": 0.1,
    "lidar.teammate_radius": 0.01,
    "lidar.rate": 5,
}
OF_A_TWIST_DRIVE = {
    "agents.top_speed": 0.5,
    "agents.acceleration": 1,
    "agents.track": 0.02,
    "lidar.mount": 0.01,
    "lidar.field_of_view": 270,
}
OF_THE_TEAM = {
    f"agents.{key}" for key in ("count", "formation", "x", "y", "distance", "failure_share", "failure_steps")
}


def facts(changes):
    return json.loads(json.dumps(describe(Actor(load_task("paper", changes), Network(hidden=(4,))))))


def test_no_setting_of_the_robot_or_its_lidar_is_left_out():
    settings = {key for key in flatten(to_plain(load_task())) if key.startswith(("agents.", "lidar."))}
    assert settings - OF_THE_TEAM <= OTHER_VALUES.keys() | OF_A_TWIST_DRIVE.keys()


@pytest.mark.parametrize("key", OTHER_VALUES | OF_A_TWIST_DRIVE)
def test_each_setting_shows(key):
    wheeled = {"agents.drive": "differential" if key in OTHER_VALUES else "twist"}
    assert facts(wheeled | {key: (OTHER_VALUES | OF_A_TWIST_DRIVE)[key]}) != facts(wheeled)


def test_the_forces_are_those_of_the_team():
    agent = facts({"agents.capacities": [5, 2, 3, 9]})["agent"]
    assert (agent["capacity_n"], agent["capacities_n"]) == ([2, 5], [5, 2, 3])
    assert facts({})["agent"]["capacity_n"] == [0.8, 1.2]


def test_the_arena_is_the_one_that_was_played_in():
    crowded = {"obstacles.count": 20}
    assert facts(crowded)["arena_m"] == make_env(changes=crowded, compile=False).arena.width > 3


def test_a_single_value_is_a_number_and_two_are_a_list():
    single, varied = facts({}), facts({"arena": [4, 3], "agents.radius": [0.02, 0.03]})
    assert (single["arena_m"], single["agent"]["radius_m"]) == (3, 0.02)
    assert (varied["arena_m"], varied["agent"]["radius_m"]) == ([4, 3], [0.02, 0.03])


def test_it_says_what_the_sensors_see():
    assert facts({})["lidar"]["sees"] == ["payload", "agents"]
    changes = {"obstacles.count": 1, "lidar": {"sees_agents": False, "sees_walls": True}}
    assert facts(changes)["lidar"]["sees"] == ["payload", "obstacles", "walls"]
    without = facts({"observation": {"kind": "neighbours", "sensing_radius": 0.7, "extra": 1}})
    assert (without["lidar"], without["lidar_range_m"], without["sensing_radius_m"]) == (None, None, 0.7)
