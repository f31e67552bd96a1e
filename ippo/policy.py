"""A trained actor behind the Policy interface."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from envsim.config.loading import load_task
from envsim.config.task import Task
from envsim.env import Env
from envsim.errors import InputError
from envsim.policy import Group, Policy
from envsim.rng import RNG
from envsim.terms.observations import observation_layout
from ippo.models.actor import Actor
from ippo.models.readings import Readings
from ippo.models.robot import RobotActor
from ippo.settings import Network


class NetworkPolicy(Policy):
    """Acts with its mean, in fp32, unless given a seed to sample with."""

    def __init__(self, actor: Actor, sample_seed: int | None = None) -> None:
        self._actor, self._sample_seed = actor, sample_seed
        self._rng: RNG | None = None
        self.reads = ("sensors", "map") if actor.task.has_twist_drive else ("sensors",)

    def check(self, task: Task) -> None:
        if not (task.has_twist_drive and self._actor.task.has_twist_drive):  # a robot reads any scanner
            check_fits(self._actor.task, self._actor.network, self._as_read(task))

    def start(self, env: Env) -> Tensor:
        self._actor.to(env.device)
        self._task, own = env.task, observation_layout(self._actor.task)
        self._skipped = None if "ray_classes" in own else observation_layout(env.task).get("ray_classes")
        if self._sample_seed is not None and self._rng is None:
            self._rng = RNG(self._sample_seed, "sampled actions", env.device)
        return torch.zeros(env.num_envs, env.num_agents, self._actor.memory_size, device=env.device)

    @torch.no_grad()
    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        obs, actor = groups["sensors"], self._actor
        noise = self._rng.normal(*obs.shape[:-1], 2) if self._rng else None
        if isinstance(actor, RobotActor):
            return actor.act(actor.read(Readings.observed(self._task, obs), memory, groups["map"]), noise)
        if self._skipped:
            obs = torch.cat([obs[..., : self._skipped.start], obs[..., self._skipped.stop :]], -1)
        return actor.step(obs, memory, noise)

    def _as_read(self, task: Task) -> Task:
        """Ray classes that it was not trained with are there for a filter around it."""
        reads_them = self._actor.task.observation.ray_classes
        return task if reads_them else load_task(task, {"observation.ray_classes": False})


def check_fits(trained: Task, network: Network, asked: Task) -> None:
    """Refuses a task whose observations a policy would misread."""
    if asked.has_twist_drive != trained.has_twist_drive:
        commands = {True: "a speed and a turn rate, for agents.drive twist", False: "a force"}
        gives, takes = commands[trained.has_twist_drive], commands[asked.has_twist_drive]
        raise InputError(f"this policy commands {gives}, but the task takes {takes}")
    if asked.agents.count != trained.agents.count and not serves_any_team(trained, network):
        what = "is one controller for" if network.actor == "central" else "observes the full state of"
        raise InputError(
            f"this policy {what} exactly {trained.agents.count} agents, so it cannot run with {asked.agents.count}. "
            "Policies with another network.actor and observation.kind serve any team."
        )
    if observation_layout(asked) != observation_layout(trained):
        reads, gives = (_describe(observation_layout(task)) for task in (trained, asked))
        raise InputError(f"this policy reads {reads}, but the task gives {gives}")
    if trained.observation.has_lidar and asked.lidar.range != trained.lidar.range:
        raise InputError(f"this policy needs a lidar.range of {trained.lidar.range:g} m, not {asked.lidar.range:g}")


def serves_any_team(task: Task, network: Network) -> bool:
    return task.observation.kind != "full_state" and network.actor != "central"


def _describe(layout: dict[str, slice]) -> str:
    return ", ".join(f"{name} ({place.stop - place.start})" for name, place in layout.items())
