"""An LSTM over the bodies, after Everett, Chen and How (2018)."""

import torch
from torch import Tensor

from ippo.encoders.encoder import CODE, Inputs, SetEncoder
from ippo.models.bodies import BODY_INPUTS, KINDS
from ippo.models.layers import MLP
from ippo.settings import Network


class NearestLastLSTM(SetEncoder):
    """The nearest body comes last, so it is the least forgotten. An empty place leaves the state as it is."""

    def __init__(self, inputs: Inputs, network: Network) -> None:
        super().__init__(inputs, network)
        self.gates = MLP([BODY_INPUTS + CODE, 4 * CODE])

    def encode(self, bodies: Tensor) -> Tensor:
        hidden = cell = bodies.new_zeros(*bodies.shape[:-2], CODE)
        for body in bodies.unbind(-2):
            present = body[..., -KINDS:].sum(-1, keepdim=True) > 0
            write, keep, news, read = self.gates(torch.cat([body, hidden], -1)).chunk(4, -1)
            cell = torch.where(present, (keep + 1).sigmoid() * cell + write.sigmoid() * news.tanh(), cell)
            hidden = torch.where(present, read.sigmoid() * cell.tanh(), hidden)
        return hidden
