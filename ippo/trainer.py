"""Training, one iteration at a time. It writes nothing: `experiments` owns the disk and the screen."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from envsim import registry
from envsim.compile.compiled import Compiled
from envsim.errors import InputError
from envsim.policy import Policy
from envsim.rng import RNG, derive_seed
from envsim.terms.extras import NO_EXTRAS, Extras
from ippo.data.env_groups import EnvGroups
from ippo.data.episodes import episode_means
from ippo.data.rollouts import Collector
from ippo.learners import LEARNERS
from ippo.learners.learner import Learner, Setup
from ippo.memory import check_training_memory
from ippo.models.layers import initialise
from ippo.models.robot import make_actor
from ippo.settings import Recipe, Stage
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
        self._recipe, self.teacher, self.extras = recipe, teacher, extras
        self.processes, self.iteration = processes or Synchroniser(), 0
        rank, size, ppo = self.processes.rank, self.processes.size, recipe.ppo
        if ppo.num_envs % size or ppo.minibatch % size:
            raise InputError(f"ppo.num_envs and ppo.minibatch must be multiples of the {size} processes")
        self._weight_generator = RNG(recipe.seed, "weights").generator
        check_training_memory(recipe, size)
        self._check_teacher()
        with _seeded(derive_seed(recipe.seed, "own actor")):
            self.actor = make_actor(recipe.task, recipe.network)
        own_seed = derive_seed(recipe.seed, f"rank {rank}") if rank else recipe.seed
        self.groups = EnvGroups(recipe, ppo.num_envs // size, own_seed, extras)
        self._reward_weights = self.groups.envs[0].reward_weights | recipe.task.reward.weights
        initialise(self.actor, self._weight_generator)
        self.actor.to(self.groups.device)
        self._rng = RNG(own_seed, "learning", self.groups.device)
        is_own = ppo.precision == "auto" and recipe.own_networks  # torch's own layers take only their weights' dtype
        dtype = matmul_dtype("fp32" if is_own else ppo.precision, self.groups.device)
        self.collector = Collector(recipe, self.groups, self.actor, self._rng, dtype, teacher)
        self._planned = ppo.iterations  # as the run began. Stages and the friction ramp keep to it if it is lengthened
        self._begin_stage(self._stage_of(0))

    def start_from(self, weights: Mapping[str, Tensor]) -> None:
        """Takes on a trained actor's, but for the spread of its actions."""
        self.actor.load_state_dict({**weights, "log_std": self.actor.log_std})
        self._begin_stage(self._stage)  # so that target networks have them too

    def _check_teacher(self) -> None:
        if any(_learner_of(stage).teaching != "none" for stage in self._recipe.all_stages):
            if self.teacher is None:
                raise InputError("cloning and DAgger need a teacher")
            for task in self._recipe.group_tasks or [self._recipe.task]:
                self.teacher().check(task)

    def _stage_starts(self) -> list[int]:
        shares = [0, *itertools.accumulate(stage.share for stage in self._recipe.all_stages)]
        return [round(self._planned * share / shares[-1]) for share in shares[:-1]]

    def _stage_of(self, iteration: int) -> int:
        return max(index for index, start in enumerate(self._stage_starts()) if iteration >= start)

    def _begin_stage(self, index: int) -> None:
        recipe, (envs, agents) = self._recipe, self.groups.shape
        stage, rows = recipe.all_stages[index], envs * recipe.ppo.rollout_steps
        minibatch = min(rows, recipe.ppo.minibatch * recipe.task.agents.count // agents // self.processes.size)
        if recipe.network.gru:
            rows, minibatch = rows // recipe.ppo.unroll, max(1, minibatch // recipe.ppo.unroll)
        generator = RNG(recipe.seed, f"weights {index}").generator if index else self._weight_generator
        rate = stage.learning_rate or recipe.ppo.learning_rate
        setup = Setup(recipe, self.actor, rows, minibatch, rate, self._rng, generator, self.processes)
        with _seeded(derive_seed(recipe.seed, f"own learner {index}")):
            self._stage, self.learner = index, _learner_of(stage)(setup)

    def warm_up(self) -> None:
        """Loads or builds the compiled code, which the first iteration would otherwise do."""
        self.collector.begin()
        self.warm_up_networks()

    def warm_up_networks(self) -> None:
        for function, arguments in self._network_functions():
            function.prepare(*arguments)

    def networks_need_compiling(self) -> bool:
        return any(function.needs_compiling(*arguments) for function, arguments in self._network_functions())

    def _network_functions(self) -> list[tuple[Compiled, tuple[Tensor, ...]]]:
        learning = self.learner.optimiser.gradient, self.learner.example_arguments(self.collector.blank_inputs)
        return [learning, (self.collector.explorer.compiled, self.collector.example_arguments())]

    def iterate(self) -> dict[str, float]:
        """Collects one rollout and learns from it. Returns what to log; episode figures only if some ended."""
        if (stage := self._stage_of(self.iteration)) != self._stage:
            self._begin_stage(stage)
        ppo, (start, *later) = self._recipe.ppo, self._stage_starts()[stage:]
        planned_end, end = (later[0], later[0]) if later else (self._planned, ppo.iterations)
        for env in self.groups.envs:
            env.set_friction_scale(self._recipe.aids.friction_scale(self.iteration / self._planned))
        rollout = self.collector.collect(self.learner.teaching)
        progress = min(1.0, (self.iteration - start) / max(1, planned_end - start))
        rate_share = 1 - (self.iteration - start) / (end - start) if ppo.anneal else 1.0
        learning = self.learner.update(rollout, progress, rate_share)
        scalars = torch.cat([torch.stack(list(learning.values())), rollout.episodes.flatten()])
        values = self.processes.mean(scalars).tolist()  # the one host sync
        if not all(math.isfinite(value) for value in values):
            raise DivergedError(f"the update of iteration {self.iteration + 1} was not finite")
        self.iteration += 1
        metrics = {f"learning/{name}": value for name, value in zip(learning, values, strict=False)}
        totals = torch.tensor(values[len(learning) :]).view(rollout.episodes.shape)
        return metrics | episode_means(totals, self._reward_weights, self.processes.size)

    def state_dict(self) -> dict[str, Any]:
        """All that a run needs to go on exactly as if it had not stopped. Every process must call it."""
        own = {"rng": self._rng.state_dict(), "experience": self.learner.experience()} | self.collector.state_dict()
        shared = {
            "iteration": self.iteration,
            "planned": self._planned,
            "stage": self._stage,
            "learner": self.learner.state_dict(),
        }
        return shared | {"processes": self.processes.gather(own)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        if (count := len(saved["processes"])) != self.processes.size:
            raise InputError(
                f"it was trained by {count} {'process' if count == 1 else 'processes'}; resume it with as many"
            )
        self._begin_stage(saved["stage"])
        self._planned = saved["planned"]
        self.iteration, own = saved["iteration"], saved["processes"][self.processes.rank]
        self.learner.load_state_dict(saved["learner"])
        self.learner.load_experience(own["experience"])
        self._rng.load_state_dict(own["rng"])
        self.collector.load_state_dict(own)


def _learner_of(stage: Stage) -> type[Learner]:
    return registry.look_up("learner", stage.learner, LEARNERS)


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """For torch's own layers in a user's network, which draw their first weights from the global generator."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def matmul_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    elif precision == "auto":
        has = torch.cpu.get_capabilities()
        precision = "bf16" if has.get("avx512_bf16") or has.get("amx_bf16") else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32
