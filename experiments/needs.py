"""Which settings of a training run depend on which."""

from typing import Any

from envsim.config import needs as task_needs
from envsim.config.layers import Need, unmet
from envsim.config.loading import overlaid
from envsim.config.task import Task
from ippo.settings import IMITATING, Recipe

DISPLACES: dict[str, dict[str, Any]] = {"learner": {"stages": []}}


def _learner(*names: str) -> Need:
    return Need(
        f"learner {' or '.join(names)}, or such a stage",
        ("learner", "stages"),
        lambda recipe: any(stage.family in (*names, None) for stage in recipe.all_stages),
    )


def tasks_of(recipe: Recipe) -> list[Task]:
    """Its own, then each env group's."""
    return [recipe.task, *(overlaid(recipe.task, group.task) for group in recipe.mix)]


def _senses_teammates(task: Task) -> bool:
    return task.observation.kind == "neighbours" or (task.observation.has_lidar and task.lidar.sees_agents)


def _noisier(error: str) -> Need:
    def is_met(recipe: Recipe) -> bool:
        most = getattr(recipe.aids, f"lidar_{error}")
        return any(task.observation.has_lidar and getattr(task.lidar, error)[0] < most for task in tasks_of(recipe))

    return Need(
        f"a lidar with less task.lidar.{error} than that", (f"task.lidar.{error}", "task.observation.kind"), is_met
    )


IMITATION = _learner(*IMITATING)
_PPO = _learner("ppo")
_REWARD = _learner("ppo", "maddpg", "vdn")
_REPLAY = _learner(*IMITATING, "maddpg", "vdn")
_GNN = Need("network.encoder gnn", ("network.encoder",), lambda recipe: recipe.network.encoder == "gnn")
_GRAPH = Need("a consensus.graph", ("consensus.graph",), lambda recipe: recipe.consensus.graph != "none")
_INPUTS = "task.observation.kind", "task.agents.drive"  # a twist drive's policy has inputs of its own
_LIDAR = Need(
    "a task.observation.kind with a lidar, and no twist drive",
    _INPUTS,
    lambda recipe: recipe.task.observation.has_lidar and not recipe.task.has_twist_drive,
)
_GOAL = Need(
    "task.observation.kind popt or neighbours, and no twist drive",
    _INPUTS,
    lambda recipe: recipe.task.observation.kind in ("popt", "neighbours") and not recipe.task.has_twist_drive,
)

_PHANTOMS = Need(
    "a lidar with task.lidar.sees_agents, or task.observation.kind neighbours",
    ("task.observation.kind", "task.lidar.sees_agents"),
    lambda recipe: any(_senses_teammates(task) for task in tasks_of(recipe)),
)


def _is_disturbed(recipe: Recipe) -> bool:
    needs = [_noisier("noise"), _noisier("dropout"), *([_PHANTOMS] if recipe.aids.phantoms else [])]
    return any(need.is_met(recipe) for need in needs)


NEEDS = {
    "learner": Need("no stages beside it", ("stages",), lambda recipe: not recipe.stages),
    "teacher": IMITATION,
    "network.goal_frame": _GOAL.or_off,
    "network.absolute_pose": Need(
        "task.observation.kind popt or neighbours, network.goal_frame, and no twist drive",
        (*_INPUTS, "network.goal_frame"),
        lambda recipe: _GOAL.is_met(recipe) and recipe.network.goal_frame,
    ),
    "network.scan_summary": _LIDAR.or_off,
    "network.scan_detail": _LIDAR.or_off,
    "network.scan_segments": Need(
        "network.scan_detail, a lidar without task.observation.ray_classes, and no twist drive",
        ("network.scan_detail", *_INPUTS, "task.observation.ray_classes"),
        lambda recipe: recipe.network.scan_detail and _LIDAR.is_met(recipe) and not recipe.task.observation.ray_classes,
    ).or_off,
    "network.scan_flatness": Need(
        "a task.observation.kind with a lidar, network.scan_summary without network.scan_detail, and no twist drive",
        (*_INPUTS, "network.scan_summary", "network.scan_detail"),
        lambda recipe: _LIDAR.is_met(recipe) and recipe.network.scan_summary and not recipe.network.scan_detail,
    ).or_off,
    "aids.lidar_noise": _noisier("noise").or_off,
    "aids.lidar_dropout": _noisier("dropout").or_off,
    "network.message_range": _GNN,
    "network.hops": _GNN,
    "network.critic": _PPO,
    "ppo.learning_rate": Need(
        "one of the stages to have no learning_rate of its own",
        ("stages",),
        lambda recipe: any(stage.learning_rate is None for stage in recipe.all_stages),
    ),
    "ppo.unroll": Need("a network.gru", ("network.gru",), lambda recipe: recipe.network.gru),
    "ppo.gamma": _REWARD,
    "ppo.gae_lambda": _PPO,
    "ppo.clip": _PPO,
    "ppo.value_coefficient": _PPO,
    "ppo.entropy_coefficient": _PPO.or_off,
    "ppo.reward_scale": _REWARD,
    "ppo.reward_sharing": _REWARD.or_off,
    "ppo.critic_warmup": _PPO.or_off,
    "aids.phantoms": _PHANTOMS.or_off,
    "aids.share": Need(
        "aids.phantoms, aids.lidar_noise or aids.lidar_dropout to have an effect",
        ("aids.phantoms", "aids.lidar_noise", "aids.lidar_dropout", *_PHANTOMS.switches),
        _is_disturbed,
    ),
    "aids.friction_ramp": Need(
        "a task.payload.friction above 0",
        ("task.payload.friction",),
        lambda recipe: any(any(task.payload.friction) for task in tasks_of(recipe)),
    ).or_off,
    "replay.rollouts": _REPLAY,
    "replay.target_rate": _learner("maddpg", "vdn"),
    "replay.final_std": _REPLAY,
    "consensus.penalty": _GRAPH,
    "consensus.local_steps": _GRAPH,
}


def without_effect(recipe: Recipe) -> dict[str, Need]:
    """A setting of the task has an effect if it has one in any env group."""
    own, *groups = (without_effect_in(task) for task in tasks_of(recipe))
    everywhere = {path: need for path, need in own.items() if all(path in group for group in groups)}
    return unmet(NEEDS, recipe) | everywhere


def without_effect_in(task: Task) -> dict[str, Need]:
    """By their paths in a config."""
    return {f"task.{path}": need.under("task.") for path, need in unmet(task_needs.NEEDS, task).items()}
