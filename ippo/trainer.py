"""Training, one iteration at a time. It writes nothing: `experiments` owns the disk and the screen."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from envsim.compile.builds import Compiled
from envsim.config.limits import MAX_BATCH_BYTES
from envsim.config.task import Reward
from envsim.errors import InputError
from envsim.policy import Policy
from envsim.rng import Draws, derive_seed
from envsim.state import REWARD_TERMS
from envsim.terms.extras import NO_EXTRAS, Extras
from envsim.terms.observations import observation_size
from ippo.data.env_groups import Squads
from ippo.data.rollouts import Collector
from ippo.learners import LEARNERS
from ippo.learners.learner import Setup
from ippo.models.actor import Actor
from ippo.models.layers import initialise
from ippo.settings import IMITATING, Recipe
from ippo.synchronisers import Synchroniser


class DivergedError(RuntimeError):
    """An update gave weights that are not finite."""


class Trainer:
    """With several `processes`, each has a Trainer with its share of the envs, and all hold the same weights."""

    def __init__(
        self,
        recipe: Recipe,
        teacher: Callable[[], Policy] | None = None,
        extras: Extras = NO_EXTRAS,
        processes: Synchroniser | None = None,
    ) -> None:
        self._recipe, self.extras, self.processes, self.iteration = recipe, extras, processes or Synchroniser(), 0
        rank, size, ppo = self.processes.rank, self.processes.size, recipe.ppo
        if ppo.num_envs % size or ppo.minibatch % size:
            raise InputError(f"ppo.num_envs and ppo.minibatch must be multiples of the {size} processes")
        self._weight_generator = Draws(recipe.seed, "weights").generator
        self.actor = Actor(recipe.task, recipe.network)
        self._check(teacher)
        own_seed = derive_seed(recipe.seed, f"rank {rank}") if rank else recipe.seed
        self.squads = Squads(recipe, ppo.num_envs // size, own_seed, extras)
        initialise(self.actor, self._weight_generator)
        self.actor.to(self.squads.device)
        self._draws = Draws(own_seed, "learning", self.squads.device)
        dtype = matmul_dtype(ppo.precision, self.squads.device)
        self.collector = Collector(recipe, self.squads, self.actor, self._draws, dtype, teacher)
        shares = [0, *itertools.accumulate(stage.share for stage in recipe.all_stages)]
        self._stage_starts = [round(ppo.iterations * share / shares[-1]) for share in shares]
        self._begin_stage(self._stage_of(0))

    def _check(self, teacher: Callable[[], Policy] | None) -> None:
        recipe, learners = self._recipe, {stage.learner for stage in self._recipe.all_stages}
        kept = 1 if learners == {"ppo"} else 2 * recipe.replay.rollouts
        width = max(self.actor.input_size, observation_size(recipe.task))
        if 4 * kept * recipe.ppo.frames * recipe.task.agents.count * width > MAX_BATCH_BYTES * self.processes.size:
            settings = "ppo.rollout_steps or num_envs" + ", or replay.rollouts" * (kept > 1)
            raise InputError(f"rollouts would need over {MAX_BATCH_BYTES >> 30} GiB; lower {settings}")
        if learners & set(IMITATING):
            if teacher is None:
                raise InputError("cloning and DAgger need a teacher")
            for task in recipe.squad_tasks or [recipe.task]:
                teacher().check(task)

    def _stage_of(self, iteration: int) -> int:
        return next(index for index, end in enumerate(self._stage_starts[1:]) if iteration < end)

    def _begin_stage(self, index: int) -> None:
        recipe, (envs, agents) = self._recipe, self.squads.shape
        stage, rows = recipe.all_stages[index], envs * recipe.ppo.rollout_steps
        minibatch = min(rows, recipe.ppo.minibatch * recipe.task.agents.count // agents // self.processes.size)
        generator = Draws(recipe.seed, f"weights {index}").generator if index else self._weight_generator
        rate = stage.learning_rate or recipe.ppo.learning_rate
        setup = Setup(recipe, self.actor, rows, minibatch, rate, self._draws, generator, self.processes)
        self._stage, self.learner = index, LEARNERS[stage.learner](setup)

    def warm_up(self) -> None:
        """Loads or builds the compiled code, which the first iteration would otherwise do."""
        self.collector.begin()
        self.warm_up_networks()

    def warm_up_networks(self) -> None:
        for function, arguments in self._network_functions():
            function(*arguments)

    def networks_need_compiling(self) -> bool:
        return any(function.needs_compiling(*arguments) for function, arguments in self._network_functions())

    def _network_functions(self) -> list[tuple[Compiled, tuple[Tensor, ...]]]:
        learning = self.learner.optimiser.gradient, self.learner.example_arguments(self.collector.blank_inputs)
        return [learning, (self.collector.explore, self.collector.example_arguments())]

    def iterate(self) -> dict[str, float]:
        """Collects one rollout and learns from it. Returns what to log; episode figures only if some ended."""
        if (stage := self._stage_of(self.iteration)) != self._stage:
            self._begin_stage(stage)
        start, end = self._stage_starts[stage : stage + 2]
        for env in self.squads.envs:
            env.set_friction_scale(self._recipe.aids.friction_scale(self.iteration / self._recipe.ppo.iterations))
        rollout = self.collector.collect(self.learner.teaching)
        learning = self.learner.update(rollout, (self.iteration - start) / (end - start))
        scalars = torch.cat([torch.stack(list(learning.values())), *rollout.episodes])
        values = self.processes.mean(scalars).tolist()  # the one host sync
        if not all(math.isfinite(value) for value in values):
            raise DivergedError(f"the update of iteration {self.iteration + 1} was not finite")
        self.iteration += 1
        metrics = {f"learning/{name}": value for name, value in zip(learning, values, strict=False)}
        return metrics | self._episode_means(torch.tensor(values[len(learning) :]).view(len(rollout.episodes), -1))

    def _episode_means(self, totals: Tensor) -> dict[str, float]:
        """`totals` is Rollout.episodes, as a mean over the processes."""
        count = totals[:, 0].sum()
        steps, *sums = (totals[:, 1:].sum(0) / count).tolist()
        weights = self._recipe.task.reward.weights, Reward().weights
        own, papers = ([weight * total for weight, total in zip(each, sums, strict=True)] for each in weights)
        means = {f"reward/{name}": total for name, total in zip(REWARD_TERMS, own, strict=True)} | {
            "episode/count": float(round(count.item() * self.processes.size)),
            "episode/delivery_rate": sums[0],
            "episode/length": steps,
            "episode/energy": -sums[3],
            "episode/return": sum(own),
            "episode/paper_return": sum(papers),
        }
        for number, squad in enumerate(totals if self.squads.is_mixed else (), 1):
            length, delivered = (squad[1:3] / squad[0]).tolist()
            means |= {f"squad_{number}/delivery_rate": delivered, f"squad_{number}/length": length}
        return {name: value for name, value in means.items() if math.isfinite(value)}

    def state_dict(self) -> dict[str, Any]:
        """All that a run needs to go on exactly as if it had not stopped. Every process must call it."""
        own = {"draws": self._draws.state_dict(), "experience": self.learner.experience()} | self.collector.state_dict()
        shared = {"iteration": self.iteration, "stage": self._stage, "learner": self.learner.state_dict()}
        return shared | {"processes": self.processes.gather(own)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if (count := len(saved["processes"])) != self.processes.size:
            raise InputError(f"it was trained by {count} process{'es' * (count > 1)}; resume it with as many")
        self._begin_stage(saved["stage"])
        self.iteration, own = saved["iteration"], saved["processes"][self.processes.rank]
        self.learner.load_state_dict(saved["learner"])
        self.learner.load_experience(own["experience"])
        self._draws.load_state_dict(own["draws"])
        self.collector.load_state_dict(own)


def matmul_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    elif precision == "auto":
        has = torch.cpu.get_capabilities()
        precision = "bf16" if has.get("avx512_bf16") or has.get("amx_bf16") else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32
