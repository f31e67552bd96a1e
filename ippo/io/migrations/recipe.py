"""The settings of a run of 0.1.0 or 0.2.0, as today's. This imports no torch, since it serves the command line."""

from collections.abc import Mapping
from typing import Any

from envsim.config.loading import differences, is_record, overlaid
from envsim.config.schema import build, changed, flatten, merge, to_plain
from envsim.config.task import Task
from ippo.io.migrations.task import migrated_task
from ippo.settings import EnvGroup

FORMER_DEFAULTS: dict[str, Any] = {
    "learner": "ppo",
    "stages": [],
    "mix": [],
    "teacher": "teacher",
    "init": None,
    "validation_episodes": 50,  # it has no effect on the weights
    "task": {"lidar": {"resolution": 0}, "observation": {"neighbours": 5, "sensing_radius": 2, "extra": 0}},
    "network": {
        "hidden": [128, 128],
        "activation": "relu",
        "goal_frame": True,
        "absolute_pose": True,
        "scan_summary": True,
        "scan_detail": False,
        "scan_segments": False,
        "history": 1,
        "gru": 0,
        "encoder": "none",
        "message_range": 1,
        "hops": 2,
        "actor": "shared",
        "critic": "local",
        "forces": 0,
        "initial_std": 1,
    },
    "ppo": {
        "iterations": 150,
        "num_envs": 512,
        "rollout_steps": 32,
        "epochs": 2,
        "minibatch": 1024,
        "unroll": 8,
        "learning_rate": 2e-3,
        "anneal": True,
        "gamma": 0.99,
        "gae_lambda": 0.9,
        "clip": 0.2,
        "value_coefficient": 0.5,
        "entropy_coefficient": 0.01,
        "max_grad_norm": 1,
        "reward_scale": 0.03,
        "reward_sharing": 0,
        "critic_warmup": 0,
        "precision": "auto",
    },
    "aids": {"phantoms": 32, "lidar_noise": 0, "lidar_dropout": 0, "share": 1, "friction_ramp": [0.2, 0.6]},
    "replay": {"rollouts": 8, "target_rate": 0.5, "final_std": 0.2},
    "consensus": {"graph": "none", "penalty": 0.3, "local_steps": 16},
}
"""Those of 0.2.0. A setting that has been added since has the value that does what 0.2.0 did."""

_ADDED = "task.lidar.resolution", "network.scan_flatness", "aids.lidar_noise", "aids.lidar_dropout", "aids.share"
_NOW_PAIRS = "task.arena", "task.agents.radius", "task.agents.mass", "task.lidar.noise", "task.lidar.dropout"


def up_to_date(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """A config file's settings, converted if an earlier release wrote them."""
    return migrated_recipe(document) if is_former_record(document) else document


def is_former_record(document: Mapping[str, Any]) -> bool:
    """A config.yaml does not name its format. Most of the signs decide, since a copy may have been edited."""
    settings = flatten(document)
    of_task = [path.removeprefix("task.") for path in settings]
    if not is_record(of_task) or "network.scan_summary" not in settings:
        return False
    signs = [path not in settings for path in _ADDED]
    signs += [not isinstance(settings.get(path), list | tuple) for path in _NOW_PAIRS]
    return signs.count(True) > signs.count(False)


def with_former_defaults(old: Mapping[str, Any]) -> dict[str, Any]:
    values = merge(FORMER_DEFAULTS, old)
    network = values["network"]
    is_short_summary = build(bool, network["scan_summary"]) and not build(bool, network["scan_detail"])
    return values | {"network": {"scan_flatness": is_short_summary} | network}


def migrated_recipe(old: Mapping[str, Any]) -> dict[str, Any]:
    values = with_former_defaults(old)
    base = build(Task, values["task"])
    task = migrated_task(base)
    mix = [
        {"task": _changes_to(migrated_task(changed(base, group.task)), task, group.task), "share": group.share}
        for group in build(tuple[EnvGroup, ...], values["mix"])
    ]
    return values | {"task": to_plain(task), "mix": mix}


def tasks_played(old: Mapping[str, Any]) -> list[Task]:
    """By each env group, as they were stored."""
    base = build(Task, old["task"])
    return [changed(base, group["task"]) for group in old.get("mix", ())] or [base]


def _changes_to(wanted: Task, base: Task, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, with whatever else it now takes to make `wanted` of `base`."""
    changes = dict(given)
    for _ in range(2):  # giving a setting may switch off its alternative, which is then put back
        if missing := differences(wanted, overlaid(base, changes)):
            changes = flatten(changes) | missing
    return changes
