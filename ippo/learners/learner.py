"""The interface of learners, and the loop over minibatches that they share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from envsim.rng import RNG
from ippo.data.rollouts import Rollout, Teaching
from ippo.learners.optimiser import Optimiser
from ippo.models.actor import Actor
from ippo.models.layers import initialise
from ippo.settings import Recipe
from ippo.synchronisers import Synchroniser


class Setup(NamedTuple):
    """What a learner is given. Sizes are this process's."""

    recipe: Recipe
    actor: Actor
    rows: int  # of a rollout. With a GRU, a row is a sequence of `ppo.unroll` steps
    minibatch: int
    learning_rate: float
    rng: RNG
    weight_generator: torch.Generator
    processes: Synchroniser


class Objective(nn.Module):
    """The networks that learn. `forward` maps a minibatch's columns to the loss and a tuple of scalars to log."""

    def __init__(self, setup: Setup, critic: nn.Module | None = None) -> None:
        super().__init__()
        self.actor = setup.actor
        if self.actor.gru:
            self.register_forward_pre_hook(_through_time)
        if critic is not None:
            initialise(critic, setup.weight_generator)
            self.critic = critic.to(setup.rng.device)


def _through_time(objective: Any, columns: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """From sequences to single steps, so that every objective serves a GRU as it is."""
    return tuple(column.flatten(0, 1) for column in (objective.actor.gru.through_time(columns[0]), *columns[1:]))


class Learner(ABC):
    family: ClassVar[str | None] = None
    """The built-in learner that it is a kind of, whose settings it takes. With None, it may be given any."""
    objective_class: ClassVar[type[Objective]]
    logged: ClassVar[tuple[str, ...]]
    """Names of the objective's scalars."""
    columns: ClassVar[tuple[tuple[int, ...], ...]]
    """A batch is inputs, then columns of these shapes per agent. This lets the gradient compile before any rollout."""
    teaching: ClassVar[Teaching] = "none"

    def __init__(self, setup: Setup) -> None:
        self.setup, self.settings, self.objective = setup, setup.recipe.ppo, self.objective_class(setup)
        self.optimiser = Optimiser(self.objective, setup.recipe, setup.processes)

    @abstractmethod
    def absorb(self, rollout: Rollout, progress: float) -> dict[str, Tensor]:
        """Takes in a rollout. Returns scalars to log."""

    @abstractmethod
    def batch(self) -> tuple[Tensor, ...]:
        """`setup.rows` rows for one epoch."""

    def frozen(self, progress: float) -> int:
        """How many of the first weights do not learn yet."""
        return 0

    @torch.no_grad()
    def update(self, rollout: Rollout, progress: float, rate_share: float = 1.0) -> dict[str, Tensor]:
        """Learns from a rollout taken at `progress`, 0 to 1, through its stage. Returns scalars to log."""
        setup, optimiser, metrics, measured = self.setup, self.optimiser, self.absorb(rollout, progress), []
        rate, frozen = setup.learning_rate * rate_share, self.frozen(progress)
        for _ in range(self.settings.epochs):
            batch, order = self.batch(), setup.rng.permutation(setup.rows)
            # A last minibatch that would be short is filled from the first, so that every row is used.
            order = torch.cat([order, order[: -setup.rows % setup.minibatch]])
            measured += [optimiser.step(batch, rows, rate, frozen) for rows in order.view(-1, setup.minibatch)]
        metrics |= zip(self.logged, torch.stack(measured).mean(0), strict=True)
        return metrics | {"weight_norm": optimiser.weights.norm()} | optimiser.robots.metrics(optimiser.weights)

    def as_rows(self, column: Tensor) -> Tensor:
        """From a rollout's [steps, envs, ...]."""
        if self.setup.actor.gru:
            column = column.unflatten(0, (-1, self.settings.unroll)).transpose(1, 2)
        return column.flatten(0, 1).contiguous()

    def rewards(self, rollout: Rollout) -> Tensor:
        """Scaled, and shared as far as the settings say."""
        rewards, sharing = rollout.rewards * self.settings.reward_scale, self.settings.reward_sharing
        return rewards.lerp(rewards.mean(-1, keepdim=True), sharing) if sharing else rewards

    def example_arguments(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """Of the gradient, given one step's inputs."""
        steps = [self.settings.unroll] if self.setup.actor.gru else []
        weights, team = self.optimiser.weights, (self.setup.rows, *steps, inputs.shape[1])
        batch = inputs.new_empty(*team, inputs.shape[2]), *(weights.new_empty(*team, *each) for each in self.columns)
        return weights, torch.arange(self.setup.minibatch, device=weights.device), *batch

    def state_dict(self) -> dict[str, Any]:
        """What all processes have in common."""
        return self.optimiser.state_dict()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(saved)

    def experience(self) -> dict[str, Any]:
        """What this process alone holds."""
        return {}

    def load_experience(self, saved: dict[str, Any]) -> None:  # noqa: B027
        pass
