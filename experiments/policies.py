"""From the POLICY and --task that a user typed, to a policy and the task that it is to play."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envsim.config.loading import load_task
from envsim.config.schema import canonical, suggest, to_plain
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.policy import Policy
from experiments import runs
from heuristics.pushers.occlusion import OcclusionPusher
from heuristics.pushers.teacher import ReactiveTeacher, Teacher
from heuristics.safety import SafetyFilter
from ippo.io.checkpoints import load_policy, shipped_names
from ippo.models.actor import Actor
from ippo.policy import NetworkPolicy

LATEST = "latest"
SCRIPTED: dict[str, Callable[[], Policy]] = {
    "teacher": Teacher,
    "reactive": ReactiveTeacher,
    "occlusion": OcclusionPusher,
}


def scripted_policy(name: str) -> Policy:
    if canonical(name) not in SCRIPTED:
        raise InputError(f"unknown scripted policy '{name}'. {suggest(name, SCRIPTED)}")
    return SCRIPTED[canonical(name)]()


def trained_actor(source: str) -> Actor:
    """Of a run folder, a checkpoint, a shipped policy, or the latest run. A path that exists wins over a name."""
    names = [LATEST, *shipped_names()]
    if Path(source).expanduser().exists() or canonical(source) in shipped_names():
        return load_policy(source)
    if canonical(source) == LATEST:
        return load_policy(runs.latest_run().folder)
    if canonical(source) in SCRIPTED:
        raise InputError(f"'{source}' is scripted, and has no network")
    raise InputError(f"'{source}' is not a run folder, a checkpoint or a name. {suggest(source, [*names, *SCRIPTED])}")


def shipped_for(task: Task) -> str:
    return "navigator" if task.obstacles.total else "generalist"


def policy_and_task(
    source: str,
    task: Any = None,
    changes: dict[str, Any] | None = None,
    sample_seed: int | None = None,
    safe: bool = False,
) -> tuple[Policy, Task]:
    """A trained policy brings its own task, and takes its sensors along to any other."""
    if canonical(source) in SCRIPTED and not Path(source).exists():
        policy, own = scripted_policy(source), load_task(task or "paper")
    else:
        actor = trained_actor(source)
        lidar = {"rays": actor.task.lidar.rays, "range": actor.task.lidar.range}
        own = load_task(task or actor.task, {"observation": to_plain(actor.task.observation), "lidar": lidar})
        policy = NetworkPolicy(actor, sample_seed)
    policy = SafetyFilter(policy) if safe else policy
    return policy, load_task(load_task(own, policy.needs), changes)


def task_changes(args: argparse.Namespace) -> dict[str, Any]:
    return {path.removeprefix("task."): value for path, value in args.changes.items()}
