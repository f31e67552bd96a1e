"""A checkpoint of format 1 (release 0.1.0), 2 (0.2.0) or 3, in today's format."""

import re
from typing import Any

from envsim.config.schema import build, to_plain
from envsim.config.task import Task
from ippo.io.migrations.env import migrated_env
from ippo.io.migrations.recipe import migrated_recipe, tasks_played, with_former_defaults
from ippo.io.migrations.task import effort_scale, migrated_task

PAPER_ENERGY_WEIGHT = 0.1


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    if content["format_version"] == 1:
        training = content["training"] and content["training"] | {"trainer": _from_1(content["training"]["trainer"])}
        content = content | {"format_version": 2, "training": training}
    if content["format_version"] == 2:
        policy = with_former_defaults({"task": content["task"], "network": content["network"]})
        content = content | {
            "format_version": 3,
            "task": to_plain(migrated_task(build(Task, policy["task"]))),
            "network": policy["network"],
            "training": content["training"] and _training_from_2(content["training"]),
        }
    if content["format_version"] == 3:
        return content | {
            "format_version": 4,
            "training": content["training"] and _training_from_3(content["training"]),
        }
    return content


def _training_from_3(training: dict[str, Any]) -> dict[str, Any]:
    """Its run was never lengthened or validated."""
    trainer = training["trainer"] | {"planned": training["config"]["ppo"]["iterations"]}
    return training | {"trainer": trainer, "validation": []}


def _from_1(trainer: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has one stage, one process, one env group, one copy of the weights and no memory."""
    learner, obs = trainer["learner"], trainer["obs"]
    learner = learner | {"moments": learner["moments"][:, None], "updates": int(learner["updates"]), "robots": {}}
    own = {"draws": trainer["draws"], "experience": {}, "envs": [trainer["env"]], "obs": obs, "memory": obs[..., :0]}
    return {"iteration": trainer["iteration"], "stage": 0, "learner": learner, "processes": [own]}


def _training_from_2(training: dict[str, Any]) -> dict[str, Any]:
    trainer, tasks = training["trainer"], tasks_played(training["config"])
    processes = [
        _renamed(own, "draws", "rng")
        | {"envs": [migrated_env(env, task) for env, task in zip(own["envs"], tasks, strict=True)]}
        for own in trainer["processes"]
    ]
    learner = _renamed(trainer["learner"], "slow_weights", "target_weights")
    scale = effort_scale(build(Task, training["config"]["task"]))
    return {
        "config": migrated_recipe(training["config"]),
        "trainer": trainer | {"learner": learner, "processes": processes},
        "curves": [_curves_from_2(row, scale) for row in training["curves"]],
    }


def _curves_from_2(row: dict[str, float], energy_scale: float) -> dict[str, float]:
    """In today's unit of effort, so that a resumed run's curves do not jump."""
    row = {re.sub(r"^squad_", "group_", name): value for name, value in row.items()}
    if "episode/energy" in row:
        row["episode/paper_return"] -= PAPER_ENERGY_WEIGHT * row["episode/energy"] * (energy_scale - 1)
        row["episode/energy"] *= energy_scale
    return row


def _renamed(values: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if key == old else key: value for key, value in values.items()}
