"""A trained actor behind the Policy interface."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from envsim.draws import Draws
from envsim.env import Env
from envsim.errors import InputError
from envsim.observations import observation_layout
from envsim.policy import Group, Policy
from envsim.task import Task
from ippo.networks import Actor


class NetworkPolicy(Policy):
    """Acts with its mean, in fp32, unless given a seed to sample with."""

    def __init__(self, actor: Actor, sample_seed: int | None = None) -> None:
        self._actor, self._sample_seed = actor, sample_seed
        self._draws: Draws | None = None

    def start(self, env: Env) -> Tensor:
        check_fits(self._actor.task, env.task)
        self._actor.to(env.device)
        if self._sample_seed is not None and self._draws is None:
            self._draws = Draws(self._sample_seed, "sampled actions", env.device)
        return super().start(env)

    @torch.no_grad()
    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        obs = groups["sensors"]
        return self._actor(obs, self._draws.normal(*obs.shape[:-1], 2) if self._draws else None), memory


def check_fits(trained: Task, asked: Task) -> None:
    """Refuses a task whose observations a policy would misread."""
    if trained.observation.kind == "full_state" and asked.agents.count != trained.agents.count:
        raise InputError(
            f"this policy observes the full state of exactly {trained.agents.count} agents, so it cannot run with "
            f"{asked.agents.count}. Policies with any other observation.kind serve any team."
        )
    if observation_layout(asked) != observation_layout(trained):
        reads, gives = (_describe(observation_layout(task)) for task in (trained, asked))
        raise InputError(f"this policy reads {reads}, but the task gives {gives}")
    if trained.observation.has_lidar and asked.lidar.range != trained.lidar.range:
        raise InputError(f"this policy needs a lidar.range of {trained.lidar.range:g} m, not {asked.lidar.range:g}")


def _describe(layout: dict[str, slice]) -> str:
    return ", ".join(f"{name} ({place.stop - place.start})" for name, place in layout.items())
