"""The eager step under autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from envsim.geometry.vec import Vec
from envsim.sensors.range_gradients import with_gradients
from envsim.sensors.scan_rate import at_last_scan
from envsim.state import State
from envsim.step import Outcome, observe, step
from envsim.steppers import faults
from envsim.steppers.compiled import Stepper
from envsim.world import StaticConfig, World

NEGLIGIBLE = 1e-19  # the step's guards against dividing by zero are smaller, and its true values larger


class DifferentiableStepper(Stepper):
    def __init__(self, config: StaticConfig, example: State, ranges: slice | None) -> None:
        super().__init__(config, example, compile=False)
        self._ranges = ranges  # their place in an observation

    def outcome(self, world: World, state: State, actions: Tensor, spare: State) -> tuple[Outcome, Tensor]:
        wanted = Vec(*actions.permute(2, 1, 0))
        with _MendedAtZero():
            outcome = step(world, state, wanted, spare)
            outcome = outcome._replace(obs=self._with_range_gradients(world, outcome.state, outcome.obs))
        return outcome, faults.is_sound(self.config, state, wanted, outcome)

    def observe(self, world: World, state: State) -> Tensor:
        with _MendedAtZero():
            return self._with_range_gradients(world, state, observe(world, state))

    def _with_range_gradients(self, world: World, state: State, obs: Tensor) -> Tensor:
        if self._ranges is None:
            return obs
        ranges = with_gradients(world, at_last_scan(state), obs[:, self._ranges])
        return obs.slice_scatter(ranges, 1, self._ranges.start, self._ranges.stop)


class _MendedAtZero(TorchFunctionMode):
    """Mends gradients at 0, where bodies that rest or touch are in every step.

    Roots and angles get 0, in place of one that would turn all others into NaN. A `relu` gets the mean of its sides.
    """

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if function in (Tensor.sqrt, Tensor.rsqrt, torch.sqrt, torch.rsqrt):
            args = (_held_unless(args[0] > NEGLIGIBLE, args[0]),)
        elif function is Tensor.relu:
            return torch.where(args[0] == 0, args[0] / 2, args[0].relu())
        elif function is torch.atan2:
            args = tuple(_held_unless(args[0].square() + args[1].square() > NEGLIGIBLE, side) for side in args)
        return function(*args, **(kwargs or {}))


def _held_unless(is_smooth: Tensor, values: Tensor) -> Tensor:
    return torch.where(is_smooth, values, values.detach())
