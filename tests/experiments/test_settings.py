"""Properties of every setting: it takes effect or is refused, and what is typed wins."""

import functools
import operator
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import torch
import yaml

from envsim import InputError, load_task
from envsim.config import documents
from envsim.config.schema import build, changed, flatten, merge, to_plain
from envsim.episodes import play_many
from experiments import needs
from experiments.ablation.plan import plan
from experiments.ablation.study import PRESETS as STUDIES
from experiments.ablation.study import Study, load_study
from experiments.config import PRESETS, Config, load_config
from experiments.origin import Origin
from experiments.reference import NEEDS, settings_of
from experiments.runs import Run, config_text
from experiments.training import make_trainer
from heuristics.pushers.teacher import Teacher
from tests.maps import OFFICE


@dataclass(frozen=True)
class Case:
    value: object  # not the default
    on: dict = field(default_factory=dict)  # settings with which it has an effect
    off: dict | None = None  # with which it has none, if there are any


DIFFERENTIAL = {"task.agents.drive": "differential"}
TWIST = {"task.agents.drive": "twist"}
MAP = {"task.map": OFFICE}
TURNS = {"task.payload.turns": True}
HEADING = TURNS | {"task.goal.heading": [-180, 180]}
OBSTACLES = {"task.obstacles.count": 2}
MOVING = OBSTACLES | {"task.obstacles.moving": 1}
BLIND = {"task.observation.kind": "package_state"}
NEIGHBOURS = {"task.observation.kind": "neighbours"}
GNN = {"network.encoder": "gnn"}
DAGGER, MADDPG = {"learner": "dagger"}, {"learner": "maddpg"}
SEPARATE = {"network.actor": "separate"}
DINNO = SEPARATE | {"consensus.graph": "line"}

CASES = {
    "seed": Case(7),
    "device": Case("cuda"),
    "compile": Case(False),
    "learner": Case("dagger", off={"stages": [{"learner": "ppo"}]}),
    "stages": Case([{"learner": "cloning"}]),
    "mix": Case([{"task": {"agents.count": 2}}]),
    "teacher": Case("reactive", DAGGER | {"task.obstacles.count": 4}, off={}),
    "init": Case("generalist"),
    "validation_episodes": Case(5),
    "eval_episodes": Case(5),
    "task.arena": Case(4, off=MAP),
    "task.map": Case(MAP["task.map"]),
    "task.map_seed": Case(3, {"task.map": "generated"}, off=MAP),
    "task.dt": Case(0.05),
    "task.max_steps": Case(2),
    "task.drag": Case(0.4),
    "task.contact_friction": Case(0.6),
    "task.agents.count": Case(7),
    "task.agents.radius": Case(0.03),
    "task.agents.mass": Case(2),
    "task.agents.capacity": Case(2, off={"task.agents.capacities": [1]}),
    "task.agents.capacities": Case([0.5, 2]),
    "task.agents.force_limit": Case("length"),
    "task.agents.drive": Case("differential"),
    "task.agents.turn_rate": Case(90, DIFFERENTIAL, off={}),
    "task.agents.top_speed": Case(0.1, TWIST, off={}),
    "task.agents.acceleration": Case(0.2, TWIST, off={}),
    "task.agents.track": Case(0.02, TWIST | {"task.agents.turn_rate": 3000}, off={}),
    "task.agents.distance": Case([1, 1.5], MAP, off={}),
    "task.agents.grip": Case(0.01, DIFFERENTIAL, off={}),
    "task.agents.delay": Case(2),
    "task.agents.battery": Case(0.5),
    "task.agents.failure_share": Case(1),
    "task.agents.failure_steps": Case(0, {"task.agents.failure_share": 1}, off={}),
    "task.agents.formation": Case("even"),
    "task.agents.x": Case([-1.4, -1]),
    "task.agents.y": Case([-1, 1]),
    "task.payload.shape": Case("disc"),
    "task.payload.size": Case(0.25),
    "task.payload.mass": Case(7, off={"task.payload.density": 40}),
    "task.payload.density": Case(40),
    "task.payload.friction": Case(0.2),
    "task.payload.turns": Case(True),
    "task.payload.angle": Case(30),
    "task.payload.x": Case(-0.2),
    "task.payload.y": Case(0.5),
    "task.goal.radius": Case(0.3),
    "task.goal.delivered_when": Case("centred"),
    "task.goal.heading": Case(90, TURNS),
    "task.goal.heading_tolerance": Case(180, HEADING, off={}),
    "task.goal.symmetry": Case(4, HEADING, off={}),
    "task.goal.distance": Case([1, 1.5], MAP, off={}),
    "task.goal.x": Case(1),
    "task.goal.y": Case(0.5),
    "task.obstacles.count": Case(3),
    "task.obstacles.moving": Case(1, OBSTACLES),
    "task.obstacles.size": Case(0.15, OBSTACLES, off={}),
    "task.obstacles.sweep": Case(0.1, MOVING, off=OBSTACLES),
    "task.obstacles.speed": Case(0.3, MOVING, off=OBSTACLES),
    "task.obstacles.map": Case([{"at": [0.3, 0], "disc": 0.2}]),
    "task.lidar.rays": Case(36, off=BLIND),
    "task.lidar.range": Case(1, off=BLIND),
    "task.lidar.sees_agents": Case(False, off=NEIGHBOURS),
    "task.lidar.sees_walls": Case(True, off=BLIND),
    "task.lidar.noise": Case(0.03, off=BLIND),
    "task.lidar.dropout": Case(0.5, off=BLIND),
    "task.lidar.resolution": Case(0.1, off=BLIND),
    "task.lidar.min_range": Case(1.5, off=BLIND),
    "task.lidar.mount": Case(0.015, TWIST, off={}),
    "task.lidar.field_of_view": Case(30, TWIST, off={}),
    "task.lidar.teammate_radius": Case(0.005, off={"task.lidar.sees_agents": False}),
    "task.lidar.rate": Case(2, off=BLIND),
    "task.localisation.position_error": Case(0.1),
    "task.localisation.heading_error": Case(10, TWIST, off={}),
    "task.localisation.odometry_error": Case(0.5, TWIST, off={}),
    "task.localisation.pickup_error": Case(0.2, TWIST, off={}),
    "task.observation.kind": Case("no_goal"),
    "task.observation.ray_classes": Case(True),
    "task.observation.charge": Case(True),
    "task.observation.neighbours": Case(3, NEIGHBOURS, off={}),
    "task.observation.sensing_radius": Case(0.5, NEIGHBOURS, off={}),
    "task.observation.extra": Case(1),
    "task.reward.delivery": Case(5, {"task.payload.mass": 0.3, "task.goal.radius": 0.35}),
    "task.reward.goal_shaping": Case(5),
    "task.reward.package_shaping": Case(5),
    "task.reward.energy": Case(5),
    "task.termination.delivered": Case(False, {"task.payload.mass": 0.3, "task.goal.radius": 0.35}),
    "network.hidden": Case([4, 4]),
    "network.activation": Case("tanh"),
    "network.goal_frame": Case(True, {"network.goal_frame": False}, off=BLIND),
    "network.absolute_pose": Case(False, off=BLIND),
    "network.scan_summary": Case(True, {"network.scan_summary": False, "network.scan_detail": False}, off=BLIND),
    "network.scan_detail": Case(True, {"network.scan_detail": False}, off=BLIND),
    "network.scan_segments": Case(True, {"network.scan_detail": True}, off={}),
    "network.scan_flatness": Case(True, {"network.scan_flatness": False}, off=BLIND),
    "network.history": Case(2),
    "network.gru": Case(4, {"ppo.unroll": 2, "network.gru": 3}),
    "network.encoder": Case("gnn"),
    "network.message_range": Case(0.1, GNN, off={}),
    "network.hops": Case(1, GNN, off={}),
    "network.actor": Case("separate"),
    "network.critic": Case("central", off=DAGGER),
    "network.forces": Case(4, {"learner": "vdn", "network.forces": 8}),
    "network.initial_std": Case(0.4),
    "ppo.iterations": Case(3),
    "ppo.num_envs": Case(128),
    "ppo.rollout_steps": Case(9),
    "ppo.epochs": Case(4),
    "ppo.minibatch": Case(4),
    "ppo.unroll": Case(2, {"network.gru": 4, "ppo.unroll": 4}, off={}),
    "ppo.learning_rate": Case(0.01, off={"stages": [{"learner": "ppo", "learning_rate": 1}]}),
    "ppo.anneal": Case(False),
    "ppo.gamma": Case(0.5, off=DAGGER),
    "ppo.gae_lambda": Case(0.5, off=MADDPG),
    "ppo.clip": Case(1e-6, off=MADDPG),
    "ppo.value_coefficient": Case(3, off=MADDPG),
    "ppo.entropy_coefficient": Case(0.5, off=MADDPG),
    "ppo.max_grad_norm": Case(1e-4),
    "ppo.reward_scale": Case(2, off=DAGGER),
    "ppo.reward_sharing": Case(1, off=DAGGER),
    "ppo.critic_warmup": Case(0.5, off=MADDPG),
    "ppo.precision": Case("bf16"),
    "aids.phantoms": Case(5, off={"task.lidar.sees_agents": False}),
    "aids.lidar_noise": Case(0.2, off={"task.lidar.noise": 0.3}),
    "aids.lidar_dropout": Case(0.6, off=BLIND),
    "aids.share": Case(0.01, off=BLIND),
    "aids.friction_ramp": Case([0, 0.9], {"task.payload.friction": 0.2}, off={}),
    "replay.rollouts": Case(1, DAGGER, off={}),
    "replay.target_rate": Case(0.1, MADDPG, off=DAGGER),
    "replay.final_std": Case(0.6, DAGGER, off={}),
    "consensus.graph": Case("ring", SEPARATE),
    "consensus.penalty": Case(5, DINNO, off=SEPARATE),
    "consensus.local_steps": Case(1, DINNO, off=SEPARATE),
}
PATHS = [setting.path for setting in settings_of(Config)]
NOT_SEEN_IN_TRAINING = (
    "device",
    "compile",
    "init",
    "validation_episodes",
    "eval_episodes",
    "task.observation.extra",
)  # tested elsewhere
SMALL = {
    "compile": False,
    "network.hidden": 8,
    "ppo": {"iterations": 2, "num_envs": 4, "rollout_steps": 4, "minibatch": 8, "precision": "fp32"},
}
# Where the payload is soon reached and soon delivered, for settings that show only then.
CRAMPED = {
    "task.max_steps": 90,
    "task.agents": {"x": [-0.6, -0.5], "y": [-0.1, 0.1]},
    "task.payload": {"x": -0.2, "y": 0},
    "task.goal": {"x": 0.3, "y": 0},
    "ppo": {"num_envs": 64, "rollout_steps": 45, "minibatch": 720},
}


def value_in(settings, path):
    return operator.attrgetter(path)(settings)


def with_needs(path):
    return CASES[path].on | {path: CASES[path].value}


def expected(path):
    return value_in(build(Config, merge({}, with_needs(path))), path)


def test_every_setting_has_a_case_and_every_need_a_setting():
    assert sorted(CASES) == sorted(PATHS)
    assert set(NEEDS) == {path for path, case in CASES.items() if case.off is not None}
    assert {switch for need in NEEDS.values() for switch in need.switches} <= set(PATHS)


def test_every_setting_has_help():
    for setting in settings_of(Config):
        assert len(setting.help.split()) > 1 and setting.help.endswith(".") and "None" not in setting.help, setting


class Pusher(Teacher):
    def check(self, task):
        """It pushes on, whatever the goal's heading."""


@functools.cache
def trained_weights(config):
    trainer = make_trainer(config)
    for _ in range(config.ppo.iterations):
        trainer.iterate()
    return torch.cat([weights.flatten() for weights in trainer.actor.parameters()]).tolist()


@functools.cache
def pushed(config):
    played = play_many(config.task, Pusher(), 4, seed=0, compile=False)
    return played.steps.tolist(), played.energy.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in PATHS if path not in NOT_SEEN_IN_TRAINING])
def test_a_setting_that_is_accepted_changes_what_is_learnt_or_played(path):
    case = CASES[path]

    def changes(outcome, *scene):
        without = load_config(SMALL, *scene, case.on)
        return outcome(without) != outcome(load_config(without, {path: case.value}))

    assert changes(trained_weights) or changes(pushed, CRAMPED) or changes(trained_weights, CRAMPED)


@pytest.mark.parametrize("path", NEEDS)
def test_a_setting_without_effect_is_refused_by_name_yet_opens_in_a_stored_run(path):
    settings = CASES[path].off | {path: CASES[path].value}
    Path("mine.yaml").write_text(yaml.safe_dump(settings))
    for source, options in [("default", settings), ("mine.yaml", {})]:
        with pytest.raises(InputError, match=f"{path} would have no effect") as error:
            load_config(source, options)
        assert NEEDS[path].switches[0].removeprefix("task.") in str(error.value)

    stored = build(Config, merge({}, settings))
    run = Run(Path("run"))
    run.folder.mkdir()
    run.begin(stored, Origin())
    assert run.config() == load_config("run/config.yaml") == stored


@pytest.mark.parametrize(("path", "alternative"), [("payload.mass", "density"), ("agents.capacity", "capacities")])
def test_a_copy_of_a_stored_config_is_refused_once_it_is_edited_to_no_effect(path, alternative):
    stored = load_config(CASES[f"task.{path}"].off)
    Path("config.yaml").write_text(config_text(stored))
    assert load_config("config.yaml") == stored
    Path("config.yaml").write_text(config_text(changed(stored, {f"task.{path}": 50})))
    with pytest.raises(InputError, match=f"{path} would have no effect.*{alternative}"):
        load_config("config.yaml")


@pytest.mark.slow
@pytest.mark.parametrize("study", documents.preset_names(STUDIES))
def test_a_built_in_study_plans_on_a_task_that_is_noisier_than_the_aids(study):
    Path("noisy.yaml").write_text("lidar: {noise: 0.5, dropout: 0.5}")
    Path("recipe.yaml").write_text("task: noisy.yaml\nnetwork.scan_flatness: true")
    _, loaded = load_study(study)
    assert plan(loaded, task="noisy.yaml") and plan(loaded, "recipe.yaml")


@pytest.mark.parametrize("preset", ["default", "gnn", "finetuned", pytest.param("navigator", marks=pytest.mark.slow)])
def test_what_is_typed_holds_in_every_env_group_and_stage_or_is_refused(preset):
    refused = {}
    for path in PATHS:
        try:
            config = load_config(preset, with_needs(path))
        except InputError as error:
            refused[path] = str(error)
            continue
        assert value_in(config, path) == expected(path), path
        assert path not in needs.without_effect(config)
        for task in needs.tasks_of(config) if path.startswith("task.") else ():
            assert value_in(task, path.removeprefix("task.")) == expected(path), path
    of_an_arena = [path for path in refused if not CASES[path].on.keys() & {*TWIST, *MAP}]
    assert len(of_an_arena) < len(PATHS) / 4 and (preset != "default" or not refused), refused


@pytest.mark.parametrize("path", [path for path in PATHS if path != "seed"])
def test_what_is_typed_wins_over_a_study_unless_it_sets_the_variants_apart(path):
    other = flatten(to_plain(build(Config, merge({}, CASES[path].on))))[path]
    train = CASES[path].on | {path: other}
    shared = build(Study, {"seeds": 1, "train": train, "variants": [{"name": "a"}]})
    (trial,) = plan(shared, options={path: CASES[path].value})
    assert value_in(trial.source, path) == expected(path)

    varied = changed(shared, {"variants": [{"name": "a"}, {"name": "b", "train": {path: other}}]})
    with pytest.raises(InputError, match="sets the variants 'a' and 'b' apart"):
        plan(varied, options={path: CASES[path].value})


@pytest.mark.parametrize(
    ("inherited", "typed", "path", "value"),
    [
        ({"task.payload.density": 40}, {"task.payload.mass": 500}, "task.payload.lightest", 500),
        ({"task.payload.mass": 500}, {"task.payload.density": 40}, "task.payload.lightest", pytest.approx(0.9)),
        ({"task.agents.capacities": [9]}, {"task.agents.capacity": 2}, "task.agents.capacities", ()),
        ({"task.obstacles.map": [{"at": [0, 0], "disc": 1}]}, {"task.obstacles.count": 0}, "task.obstacles.total", 0),
        ({"base": "finetuned"}, {"learner": "dagger"}, "stages", ()),
        ({"ppo.clip": 0.1}, {"learner": "dagger"}, "learner", "dagger"),
        (BLIND, {"aids.phantoms": 0}, "aids.phantoms", 0),
    ],
)
def test_the_later_of_two_settings_that_clash_wins(inherited, typed, path, value):
    assert value_in(load_config(inherited, typed), path) == value


def test_a_typed_learning_rate_and_density_reach_every_stage_and_env_group():
    assert {stage.learning_rate for stage in load_config("finetuned", {"ppo.learning_rate": 0.1}).stages} == {None}
    tasks = needs.tasks_of(load_config("navigator", {"task.payload.density": 40}))
    assert {task.payload.density for task in tasks} == {(40, 40)}


def test_an_env_group_is_checked_like_a_task():
    with pytest.raises(InputError, match=r"agents\.grip"):
        load_config({"mix": [{"task": {"agents.grip": 1}}]})
    config = load_config({"task.payload.density": 40, "mix": [{"task": {"payload.mass": 9}}]})
    assert needs.tasks_of(config)[1].payload.lightest == 9


def test_a_stored_mix_opens_whatever_it_lists():
    stored = to_plain(Config()) | {"mix": [{"task": {"agents.grip": 1}}]}
    assert len(load_config(stored).mix) == 1


@pytest.mark.parametrize("preset", documents.preset_names(PRESETS))
def test_naming_another_task_keeps_the_method(preset):
    own, moved = load_config(preset), load_config(preset, {"task": "floor"})
    sensors = {key: getattr(own.task.lidar, key) for key in ("rays", "range", "sees_walls")}
    assert moved.task == changed(load_task("floor"), {"observation": to_plain(own.task.observation), "lidar": sensors})
    assert changed(moved, {"task": to_plain(own.task)}) == own


@pytest.mark.parametrize("preset", ["table1", "generalist", "navigator", "vdn"])
def test_a_copy_of_a_preset_and_a_stored_config_repeat_it(preset):
    Path("config.yaml").write_text(config_text(load_config(preset)))
    assert load_config(shutil.copy(PRESETS / f"{preset}.yaml", "copy.yaml")) == load_config(preset)
    assert load_config("config.yaml") == load_config(preset)


def test_what_a_task_file_sets_counts_or_is_refused():
    Path("noisy.yaml").write_text("base: floor\nlidar: {noise: 0.02, rays: 36}\npayload.mass: 5")
    navigator = load_config("navigator", {"task": "noisy.yaml"})
    assert navigator.task.lidar.rays == 36 and navigator.task.observation.ray_classes
    assert {task.payload.mass for task in needs.tasks_of(navigator)} == {(5, 5)}
    with pytest.raises(InputError, match=r"lidar\.noise would have no effect"):
        load_config("gnn", {"task": "noisy.yaml"})


def test_a_config_keeps_its_own_reward_and_noise_on_another_task_but_not_those_of_its_old_task():
    Path("noisy.yaml").write_text("lidar.noise: 0.02")
    mine = {"task": "noisy.yaml", "task.reward.energy": 0, "task.lidar.dropout": 0.1, "task.payload.mass": 9}
    assert load_config(mine, {"task": "floor"}).task == load_task("floor", {"reward.energy": 0, "lidar.dropout": 0.1})
