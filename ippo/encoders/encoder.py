"""The interface of encoders."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from envsim.errors import InputError
from ippo.models.bodies import BODY_INPUTS
from ippo.settings import Network

CODE = 32  # numbers that a set of bodies, or a message, is reduced to


class Inputs(NamedTuple):
    """What a network reads."""

    size: int
    newest: int  # how many come from the present observation. Memory, and what only a critic sees, follow them
    places: int  # for bodies, which come first


class Encoder(nn.Module):
    """Inputs [..., inputs] to [..., size]. This base passes all through."""

    def __init__(self, inputs: Inputs, network: Network) -> None:
        super().__init__()
        self.size, self._places = inputs.size, inputs.places

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs


class SetEncoder(Encoder):
    """Replaces the bodies with CODE numbers."""

    def __init__(self, inputs: Inputs, network: Network) -> None:
        super().__init__(inputs, network)
        if not inputs.places:
            raise InputError(f"network.encoder {network.encoder} needs task.observation.kind neighbours")
        self.size += CODE - inputs.places * BODY_INPUTS

    def forward(self, inputs: Tensor) -> Tensor:
        end = self._places * BODY_INPUTS
        return torch.cat([self.encode(inputs[..., :end].unflatten(-1, (self._places, -1))), inputs[..., end:]], -1)

    def encode(self, bodies: Tensor) -> Tensor:
        """[..., places, BODY_INPUTS], with the nearest last and zeros in empty places, to [..., CODE]."""
        raise NotImplementedError
