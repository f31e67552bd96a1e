"""Brings a checkpoint of an earlier format up to date, in memory. Settings that it lacks take their defaults."""

from typing import Any


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    if content["format_version"] == 1:
        training = content["training"] and content["training"] | {"trainer": _from_1(content["training"]["trainer"])}
        content = content | {"format_version": 2, "training": training}
    return content


def _from_1(trainer: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has one stage, one process, one squad, one copy of the weights and no memory."""
    learner, obs = trainer["learner"], trainer["obs"]
    learner = learner | {"moments": learner["moments"][:, None], "updates": int(learner["updates"]), "robots": {}}
    own = {"draws": trainer["draws"], "experience": {}, "envs": [trainer["env"]], "obs": obs, "memory": obs[..., :0]}
    return {"iteration": trainer["iteration"], "stage": 0, "learner": learner, "processes": [own]}
