"""From the POLICY and --task that a user typed, to a policy and the task that it is to play."""

import argparse
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from envsim import registry
from envsim.config.layers import Layer
from envsim.config.loading import SENSORS, differences, task_layer, task_layers, task_of
from envsim.config.schema import canonical, flatten, to_plain
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.policy import Policy
from experiments import runs
from experiments.origin import Origin, registered_code
from experiments.reference import describe_task
from heuristics.pushers.occlusion import OcclusionPusher
from heuristics.pushers.teacher import ReactiveTeacher, Teacher
from heuristics.safety import SafetyFilter
from ippo.io import checkpoints
from ippo.io.checkpoints import load_policy, shipped_names
from ippo.models.actor import Actor
from ippo.policy import NetworkPolicy

used = logging.getLogger("popt.used")  # every command prints this with its results

LATEST = "latest"
SCRIPTED: dict[str, Callable[[], Policy]] = {
    "teacher": Teacher,
    "reactive": ReactiveTeacher,
    "occlusion": OcclusionPusher,
}


def scripted() -> dict[str, Callable[[], Policy]]:
    """With the user's."""
    return SCRIPTED | registry.registered("policy")


def scripted_policy(name: str) -> Policy:
    if canonical(name) not in scripted():
        raise InputError(f"unknown scripted policy '{name}'. {registry.advice(name, scripted())}")
    return scripted()[canonical(name)]()


def own_task(actor: Actor) -> dict[str, Any]:
    """Its settings by path. Playing needs no reward, so the user's terms that are not at hand are left out."""
    missing = {f"reward.{name}" for name, _ in actor.task.reward.own if name not in registry.registered("reward")}
    return {path: value for path, value in flatten(to_plain(actor.task)).items() if path not in missing}


def trained_actor(source: str) -> Actor:
    """Of a run folder, a checkpoint, a shipped policy, or the latest run."""
    actor = _load(source)
    used.info("Task: %s", describe_task(actor.task))
    return actor


def _load(source: str) -> Actor:
    """A path that exists wins over a name."""
    path = Path(source).expanduser()
    if path.exists():
        return _load_stored(path, source)
    if canonical(source) == LATEST:
        folder = runs.latest_run().folder
        return _load_stored(folder, f"{folder}, the latest run")
    if canonical(source) in shipped_names():
        used.info("Policy: %s", canonical(source))
        return load_policy(source)
    if canonical(source) in scripted():
        raise InputError(f"'{source}' is scripted, and has no network")
    names = [LATEST, *shipped_names(), *scripted()]
    raise InputError(f"'{source}' is not a run folder, a checkpoint or a name. {registry.advice(source, names)}")


def stored_actor(path: Path) -> Actor:
    """Names any code of the user's that playing it takes, and that is missing."""
    _origin_of(path).check_registered(f"play {path}", ["observation", "termination", "encoder"])
    return load_policy(path)


def _origin_of(path: Path) -> Origin:
    return runs.Run(path if path.is_dir() else path.parent).origin()


def _load_stored(path: Path, name: str) -> Actor:
    actor, own_code = stored_actor(path), _origin_of(path).own_code or {}
    now = registered_code(entry for entry in registry.ENTRIES if " ".join(entry) in own_code)
    for role, code in own_code.items():
        edited = " (edited since)" if now.get(role, code).digest != code.digest else ""
        name += f", trained with your {role.partition(' ')[0]} '{code.name}'{edited}"
    if progress := _progress_if_unfinished(path):
        used.warning("Policy: %s, which is unfinished: %s", name, progress)
    else:
        used.info("Policy: %s", name)
    return actor


def _progress_if_unfinished(path: Path) -> str | None:
    if (path / checkpoints.POLICY_FILE).exists():
        return None
    path = path / checkpoints.CHECKPOINT_FILE if path.is_dir() else path
    if not (training := checkpoints.read(path)["training"]):
        return None
    with checkpoints.blame(path):
        done, planned = len(training["curves"]), training["config"]["ppo"]["iterations"]
        return f"{done:,} of {planned:,} iterations" if done < planned else None


def shipped_for(task: Task) -> str:
    if task.has_twist_drive:
        return "turtlebot3"
    return "navigator" if task.obstacles.total else "generalist"


def policy_and_task(
    source: str,
    task: Any = None,
    changes: dict[str, Any] | None = None,
    sample_seed: int | None = None,
    safe: bool = False,
) -> tuple[Policy, Task]:
    """A trained policy brings its own task, and takes its sensors along to any other that does not set them."""
    if canonical(source) in scripted() and not Path(source).exists():
        if sample_seed is not None:
            raise InputError(f"--sample would have no effect: it needs a trained policy, and '{source}' is scripted")
        policy, own = scripted_policy(source), flatten(to_plain(Task()))
        used.info("Policy: %s", canonical(source))
    else:
        actor = _load(source)
        policy, own = NetworkPolicy(actor, sample_seed), own_task(actor)
    policy = SafetyFilter(policy) if safe else policy

    brought = {path: value for path, value in own.items() if not task or path.startswith(SENSORS)}
    asked = task_layer(changes or {})
    refuse_rewards(asked.settings)
    played = task_of([Layer(brought | dict(policy.needs), is_request=False, is_record=True), *_layers_of(task), asked])
    used.info("Task: %s", describe_task(played, task))
    return policy, played


def _layers_of(task: Any) -> list[Layer]:
    if isinstance(task, Task):  # it has a value for everything, so take its defaults as not set
        return [Layer(differences(task, Task()), is_request=False)]
    return task_layers(task) if task else []


def refuse_rewards(paths: Iterable[str]) -> None:
    """Among settings of the task that were changed for an evaluation."""
    for path in paths:
        if path.startswith("reward."):
            raise InputError(f"{path} would have no effect: it needs training, as evaluation uses the paper's reward")


def task_changes(args: argparse.Namespace) -> dict[str, Any]:
    if getattr(args, "agents", None) is not None and "task.agents.count" in args.changes:
        raise InputError("--agents and --task.agents.count both set the team's size; give one")
    return {path.removeprefix("task."): value for path, value in args.changes.items()}
