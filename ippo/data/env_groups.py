"""A run's envs as one batch, whether they all play one task or a mix of them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from envsim.compile.compiled import Mode
from envsim.config.task import Task
from envsim.env import Env
from envsim.errors import InputError
from envsim.rng import derive_seed
from envsim.scene.disturbances import Disturbances
from envsim.terms.extras import Extras
from ippo.policy import check_fits
from ippo.settings import Recipe


class EnvGroups:
    """One task makes a batch [envs, agents]. A mix makes [all agents, 1], so that no team is padded to the largest."""

    def __init__(self, recipe: Recipe, num_envs: int, seed: int, extras: Extras) -> None:
        def make(task: Task, count: int, purpose: str, compile: Mode) -> Env:
            check_fits(recipe.task, recipe.network, task)
            aids = recipe.aids
            noise, dropout = (aids.lidar_noise, aids.lidar_dropout) if task.observation.has_lidar else (0, 0)
            disturbances = Disturbances(aids.phantoms, noise, dropout, aids.share)
            return Env(task, count, derive_seed(seed, purpose), recipe.device, compile, disturbances, extras)

        self.is_mixed = bool(recipe.mix)
        self.envs = [] if self.is_mixed else [make(recipe.task, num_envs, "training", recipe.compile)]
        for index, (group, task) in enumerate(zip(recipe.mix, recipe.group_tasks, strict=True)):
            agents = group.share * (num_envs * recipe.task.agents.count / sum(each.share for each in recipe.mix))
            compile: Mode = "any" if recipe.compile else False  # one build serves all groups of a kind
            self.envs.append(make(task, max(1, round(agents / task.agents.count)), f"training {index}", compile))
        if recipe.task.has_twist_drive and any(env.grid != self.envs[0].grid for env in self.envs):
            raise InputError("all env groups of a twist drive need the same map, or the same arena")
        self._sizes = [env.num_envs * env.num_agents for env in self.envs]
        self.shape = (sum(self._sizes), 1) if self.is_mixed else (num_envs, recipe.task.agents.count)
        self.device = self.envs[0].device

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        """From each group's [envs, agents, ...]."""
        return torch.cat([part.flatten(0, 1) for part in parts])[:, None] if self.is_mixed else parts[0]

    def join_observations(self, parts: Sequence[Tensor]) -> Tensor:
        """The same, with the batch last in memory, as the simulator has it. That saves transposing twice."""
        if not self.is_mixed:
            return parts[0]
        return torch.cat([part.permute(2, 0, 1).flatten(1) for part in parts], 1).T[:, None]

    def join_flags(self, parts: Sequence[Tensor]) -> Tensor:
        """From each group's [..., envs]."""
        if not self.is_mixed:
            return parts[0]
        pairs = zip(parts, self.envs, strict=True)
        return torch.cat([part.repeat_interleave(env.num_agents, -1) for part, env in pairs], -1)

    def split(self, joined: Tensor) -> list[Tensor]:
        """The reverse of `join`."""
        if not self.is_mixed:
            return [joined]
        parts = zip(joined[:, 0].split(self._sizes), self.envs, strict=True)
        return [part.unflatten(0, (env.num_envs, env.num_agents)) for part, env in parts]
