"""The interface of encoders."""

import torch
from torch import Tensor, nn

from ippo.models.bodies import BODY_INPUTS
from ippo.settings import Network

CODE = 32  # numbers that a set of bodies, or a message, is reduced to


class Encoder(nn.Module):
    """Inputs [..., inputs] to [..., size]. The first inputs are `places` bodies. This base passes all through."""

    def __init__(self, inputs: int, places: int, network: Network) -> None:
        super().__init__()
        self.size, self._places = inputs, places

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs


class SetEncoder(Encoder):
    """Replaces the bodies with CODE numbers."""

    def __init__(self, inputs: int, places: int, network: Network) -> None:
        super().__init__(inputs - places * BODY_INPUTS + CODE, places, network)

    def forward(self, inputs: Tensor) -> Tensor:
        end = self._places * BODY_INPUTS
        return torch.cat([self.encode(inputs[..., :end].unflatten(-1, (self._places, -1))), inputs[..., end:]], -1)

    def encode(self, bodies: Tensor) -> Tensor:
        """[..., places, BODY_INPUTS], with the nearest last and zeros in empty places, to [..., CODE]."""
        raise NotImplementedError
