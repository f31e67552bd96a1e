"""The terms that a user adds to a task, and the checks that stand between them and the step."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from envsim import registry
from envsim.config.task import Task
from envsim.errors import InputError


@dataclass(frozen=True)
class OwnTerm:
    kind: registry.Kind
    name: str
    function: Callable[[Any], Any]
    may_compile: bool = True
    width: int = 0  # of an observation
    is_success: bool = False  # of a termination
    weight: float = field(default=0.0, compare=False)  # of a reward. A runtime param, so it takes no new build

    def __str__(self) -> str:
        return f"your {self.kind} '{self.name}'"

    def __call__(self, given: Any, agents: int, envs: int) -> Tensor:
        """A reward [agents, envs] or [envs], a termination [envs], or an observation [agents, width, envs]."""
        values = self.function(given)
        if self.kind == "observation":
            return self._joined([values] if isinstance(values, Tensor) else values, agents, envs)
        if self.kind == "reward":
            return self._shaped(values, {"agents, envs": (agents, envs), "envs": (envs,)}).float()
        ended = self._shaped(values, {"envs": (envs,)})
        if ended.dtype is not torch.bool:
            raise InputError(f"{self} must give booleans, not {ended.dtype}")
        return ended.reshape(envs)

    def _joined(self, readings: Any, agents: int, envs: int) -> Tensor:
        if not hasattr(readings, "__iter__"):
            raise InputError(f"{self} must give a tensor or a list of them, not {type(readings).__name__}")
        blocks = []
        for reading in readings:
            rows = reading.shape[1] if isinstance(reading, Tensor) and reading.dim() == 3 else self.width
            shapes = {"agents, envs": (agents, envs), "envs": (envs,), "agents, rows, envs": (agents, rows, envs)}
            reading = self._shaped(reading, shapes).float()
            blocks.append(reading if reading.dim() == 3 else reading.expand(agents, envs)[:, None])
        if (width := sum(block.shape[1] for block in blocks)) != self.width:
            raise InputError(f"{self} has a width of {self.width}, but gives {width} numbers per agent")
        return torch.cat(blocks, 1)

    def _shaped(self, values: Any, shapes: dict[str, tuple[int, ...]]) -> Tensor:
        """[1, envs], as a payload's fields are, counts as [envs]."""
        if not isinstance(values, Tensor):
            raise InputError(f"{self} must give a tensor, not {type(values).__name__}")
        # While compiling, sizes are symbols, which a comparison would pin. An eager call has checked them by then.
        if torch.compiler.is_compiling() or values.shape in (*shapes.values(), (1, *shapes["envs"])):
            return values
        wanted = " or ".join(f"[{axes}] = {list(shape)}" for axes, shape in shapes.items())
        hint = ". The env axis comes last: add .T" if values.shape[::-1] in shapes.values() else ""
        raise InputError(f"{self} must have shape {wanted}, not {list(values.shape)}{hint}")


def own_terms(task: Task) -> tuple[OwnTerm, ...]:
    """The registered ones that it turns on, each kind in the order of its names."""
    terms = []
    for name, weight in task.reward.own:
        reward: Any = registry.look_up("reward", name, {})
        terms.append(OwnTerm("reward", name, reward.function, reward.may_compile, weight=weight))
    for name, width in task.observation.own:
        reading: Any = registry.look_up("observation", name, {})
        terms.append(OwnTerm("observation", name, reading.function, reading.may_compile, width=width))
    for name, _ in task.termination.own:
        ending: Any = registry.look_up("termination", name, {})
        terms.append(OwnTerm("termination", name, ending.function, ending.may_compile, is_success=ending.is_success))
    return tuple(terms)
