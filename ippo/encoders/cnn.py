"""A CNN over a grid around the agent, as in PRIMAL (Sartoretti et al., 2019)."""

import torch
from torch import Tensor

from ippo.encoders.encoder import CODE, Inputs, SetEncoder
from ippo.models.bodies import KINDS, PLACE_LIMIT
from ippo.models.layers import MLP
from ippo.settings import Network

CELLS = 8  # along a side
CHANNELS = KINDS + 2, 8, 16  # first: how much of each kind is in a cell, and its velocity


class GridCNN(SetEncoder):
    """Cells are finer near the agent. Each body is spread over the four nearest, so its exact place survives."""

    def __init__(self, inputs: Inputs, network: Network) -> None:
        super().__init__(inputs, network)
        self.first, self.second = (
            MLP([4 * CHANNELS[0], CHANNELS[1]], gain=2),
            MLP([4 * CHANNELS[1], CHANNELS[2]], gain=2),
        )
        self.last = MLP([(CELLS // 4) ** 2 * CHANNELS[2], CODE])

    def encode(self, bodies: Tensor) -> Tensor:
        image = _convolved(self.second, _convolved(self.first, grid(bodies)).relu()).relu()
        return self.last(image.flatten(-3))


def grid(bodies: Tensor) -> Tensor:
    """[..., rows, columns, channels]."""
    cells = torch.arange(CELLS, device=bodies.device, dtype=bodies.dtype)
    across, up = (
        (1 - ((bodies[..., axis, None] / PLACE_LIMIT + 1) * (CELLS - 1) / 2 - cells).abs()).relu() for axis in (0, 1)
    )
    row = (across[..., None] * bodies[..., None, -CHANNELS[0] :]).flatten(-2)  # [..., places, columns x channels]
    return (up.transpose(-1, -2) @ row).unflatten(-1, (CELLS, -1))


def _convolved(kernel: MLP, image: Tensor) -> Tensor:
    """A 2 x 2 convolution with stride 2, as one matmul, which on so small an image is faster than conv2d."""
    patches = image.unflatten(-2, (-1, 2)).unflatten(-4, (-1, 2)).transpose(-4, -3)
    return kernel(patches.flatten(-3))
