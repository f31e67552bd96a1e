"""From the POLICY and --task that a user typed, to a policy and the task that it is to play."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envsim.errors import InputError
from envsim.policy import Policy
from envsim.settings import canonical, suggest, to_plain
from envsim.task import Task, load_task
from experiments import runs
from heuristics.occlusion import OcclusionPusher
from heuristics.teacher import Teacher
from ippo import load_policy
from ippo.policy import NetworkPolicy

SCRIPTED: dict[str, Callable[[], Policy]] = {"teacher": Teacher, "occlusion": OcclusionPusher}


def scripted_policy(name: str) -> Policy:
    if canonical(name) not in SCRIPTED:
        raise InputError(f"unknown scripted policy '{name}'. {suggest(name, SCRIPTED)}")
    return SCRIPTED[canonical(name)]()


def policy_and_task(
    source: str | None, task: Any = None, changes: dict[str, Any] | None = None, sample_seed: int | None = None
) -> tuple[Policy, Task]:
    """A trained policy brings its own task, and takes its sensors along to any other."""
    if source is not None and canonical(source) in SCRIPTED and not Path(source).exists():
        policy = scripted_policy(source)
        return policy, load_task(load_task(task or "paper", policy.needs), changes)
    if source is not None and not Path(source).expanduser().exists():
        raise InputError(f"'{source}' is not a run folder, a checkpoint or a scripted policy ({', '.join(SCRIPTED)})")
    actor = load_policy(runs.latest_run().folder if source is None else source)
    lidar = {"rays": actor.task.lidar.rays, "range": actor.task.lidar.range}
    own = load_task(task or actor.task, {"observation": to_plain(actor.task.observation), "lidar": lidar})
    return NetworkPolicy(actor, sample_seed), load_task(own, changes)


def task_changes(args: argparse.Namespace) -> dict[str, Any]:
    return {path.removeprefix("task."): value for path, value in args.changes.items()}
