"""Gradient steps on a module's loss. All weights are views of one tensor, so Adam, or an exchange, is one operation."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from envsim.compile.compiled import Compiled
from ippo.settings import Recipe
from ippo.synchronisers import DiNNO, Synchroniser

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-6, "weight_decay": 0, "fused": True}
ADAM |= {"amsgrad": False, "maximize": False}


def loss_gradient(objective: nn.Module, weights: Tensor, rows: Tensor, *batch: Tensor) -> tuple[Tensor, Tensor]:
    """Of the objective's loss on some rows of a batch, shaped like `weights`, and what else it measured."""
    with torch.enable_grad():
        named = {name: part.detach().requires_grad_() for name, part in _split(weights, objective).items()}
        loss, measured = torch.func.functional_call(objective, named, tuple(column[rows] for column in batch))
        # The loss is a mean over agents, of which each copy has its own share.
        parts = torch.autograd.grad(loss * len(weights), list(named.values()), materialize_grads=True)
    return torch.cat([part.reshape(len(weights), -1) for part in parts], 1), torch.stack(measured).detach()


def flatten(module: nn.Module, copies: int) -> Tensor:
    """Moves the module's weights into one tensor, [copies, size], and returns that."""
    weights = torch.cat([part.detach().reshape(copies, -1) for part in module.parameters()], 1)
    for name, part in _split(weights, module).items():
        module.get_parameter(name).data = part
    return weights


def _split(weights: Tensor, module: nn.Module) -> dict[str, Tensor]:
    named = dict(module.named_parameters())
    parts = weights.split([parameter.numel() // len(weights) for parameter in named.values()], 1)
    return {name: part.view(named[name].shape) for name, part in zip(named, parts, strict=True)}


class Optimiser:
    """`objective(*columns)` returns a loss and a tuple of scalars."""

    def __init__(self, objective: nn.Module, recipe: Recipe, processes: Synchroniser) -> None:
        self._objective, self._processes, self._longest = objective, processes, recipe.ppo.max_grad_norm
        self.weights = flatten(objective, recipe.task.agents.count if recipe.network.actor == "separate" else 1)
        self.robots = Synchroniser() if recipe.consensus.graph == "none" else DiNNO(recipe.consensus, self.weights)
        self.gradient = Compiled(
            "gradient", functools.partial(loss_gradient, objective), recipe.compile, first_unchanging=2
        )
        self._moments = self.weights.new_zeros(2, *self.weights.shape)
        self._adam_steps, self._updates = self.weights.new_zeros(()), 0  # the same count, on the device and here

    def step(self, batch: tuple[Tensor, ...], rows: Tensor, rate: float, frozen: int = 0) -> Tensor:
        """One update, which spares the first `frozen` weights. Returns the objective's scalars."""
        gradient, measured = self.gradient(self.weights, rows, *batch)
        gradient = self._processes.mean(gradient)
        if frozen:
            gradient[:, :frozen] = 0
        gradient *= (self._longest / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        gradient = self.robots.constrain(gradient, self.weights, self._updates)
        # The functional form, because the Adam class imports the whole compiler, which takes over a second.
        state: Any = [self.weights], [gradient], [self._moments[0]], [self._moments[1]], [], [self._adam_steps]
        adam(*state, lr=rate, **ADAM)
        self._updates += 1
        return measured

    def state_dict(self) -> dict[str, Any]:
        own = {"model": self._objective.state_dict(), "moments": self._moments, "updates": self._updates}
        return own | {"robots": self.robots.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._objective.load_state_dict(saved["model"])
        self._moments.copy_(saved["moments"])
        self._updates = saved["updates"]
        self._adam_steps.fill_(self._updates)
        self.robots.load_state_dict(saved["robots"])
