"""A run's envs as one batch, whether they all play one task or a mix of them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from envsim.env import Env
from envsim.rng import derive_seed
from envsim.terms.extras import Extras
from ippo.policy import check_fits
from ippo.settings import Recipe


class Squads:
    """One task makes a batch [envs, agents]. A mix makes [all agents, 1], so that no team is padded to the largest."""

    def __init__(self, recipe: Recipe, num_envs: int, seed: int, extras: Extras) -> None:
        tasks, counts, seeds = [recipe.task], [num_envs], [derive_seed(seed, "training")]
        self.is_mixed = bool(recipe.mix)
        if self.is_mixed:
            tasks, per_share = (
                recipe.squad_tasks,
                num_envs * recipe.task.agents.count / sum(s.share for s in recipe.mix),
            )
            counts = [
                max(1, round(s.share * per_share / t.agents.count)) for s, t in zip(recipe.mix, tasks, strict=True)
            ]
            seeds = [derive_seed(seed, f"training {index}") for index in range(len(tasks))]
        for task in tasks:
            check_fits(recipe.task, recipe.network, task)
        # In a mix one build serves all squads of the same kind, whatever their size.
        options = recipe.device, recipe.compile and ("any" if self.is_mixed else True), recipe.aids.phantoms, extras
        self.envs = [Env(*squad, *options) for squad in zip(tasks, counts, seeds, strict=True)]  # type: ignore[arg-type]
        self._sizes = [env.num_envs * env.num_agents for env in self.envs]
        self.shape = (sum(self._sizes), 1) if self.is_mixed else (num_envs, recipe.task.agents.count)
        self.device = self.envs[0].device

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        """From each squad's [envs, agents, ...]."""
        return torch.cat([part.flatten(0, 1) for part in parts])[:, None] if self.is_mixed else parts[0]

    def join_flags(self, parts: Sequence[Tensor]) -> Tensor:
        """From each squad's [envs]."""
        if not self.is_mixed:
            return parts[0]
        return torch.cat([part.repeat_interleave(env.num_agents) for part, env in zip(parts, self.envs, strict=True)])

    def split(self, joined: Tensor) -> list[Tensor]:
        """The reverse of `join`."""
        if not self.is_mixed:
            return [joined]
        parts = zip(joined[:, 0].split(self._sizes), self.envs, strict=True)
        return [part.unflatten(0, (env.num_envs, env.num_agents)) for part, env in parts]
