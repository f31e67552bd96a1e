"""The one kind of layer that every network here is made of."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from envsim.compile.hints import linear


class MLP(nn.Module):
    """Computes in the dtype of its input, so one set of fp32 weights serves bf16 training and fp32 use.

    With `copies`, each agent has weights of its own: inputs are then [..., agents, size], and copies repeat over a
    larger team.
    """

    def __init__(self, widths: Sequence[int], activation: str = "relu", gain: float = 1.0, copies: int = 0) -> None:
        super().__init__()
        shapes, each = list(itertools.pairwise(widths)), [copies] if copies else []
        self.weights = nn.ParameterList(torch.zeros(*each, fan_out, fan_in) for fan_in, fan_out in shapes)
        self.biases = nn.ParameterList(torch.zeros(*each, fan_out) for _, fan_out in shapes)
        self._activation, self._last_gain = getattr(torch, activation), gain

    def forward(self, values: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = self._activation(values) if depth else values
            weight, bias = weight.to(values.dtype), bias.to(values.dtype)
            if weight.dim() == 2:
                values = linear(values, weight, bias)
            else:
                weight, bias = (per_agent(copies, values.shape[-2]) for copies in (weight, bias))
                values = torch.einsum("...ai,aoi->...ao", values, weight) + bias
        return values


def per_agent(copies: Tensor, agents: int) -> Tensor:
    """[copies, ...] as [agents, ...]."""
    return copies if len(copies) == agents else copies[torch.arange(agents, device=copies.device) % len(copies)]


@torch.no_grad()
def initialise(network: nn.Module, generator: torch.Generator) -> None:
    """Orthogonal weights, the same in every copy."""
    for mlp in (module for module in network.modules() if isinstance(module, MLP)):
        for weight in mlp.weights:
            gain = mlp._last_gain if weight is mlp.weights[-1] else math.sqrt(2)
            weight.copy_(nn.init.orthogonal_(torch.empty(weight.shape[-2:]), gain, generator))
