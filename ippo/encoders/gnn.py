"""Message passing between agents (Gilmer et al., 2017): the baseline that learns to communicate."""

import torch
from torch import Tensor, nn

from envsim.geometry.vec import Vec
from ippo.encoders.deep_sets import DeepSets
from ippo.encoders.encoder import CODE, Encoder, Inputs
from ippo.models.layers import MLP
from ippo.settings import Network


class MessagePassing(Encoder):
    """Inputs are [..., agents, inputs]. In each hop an agent hears the mean message of the teammates within range."""

    def __init__(self, inputs: Inputs, network: Network) -> None:
        super().__init__(inputs, network)
        own = (DeepSets if inputs.places else Encoder)(inputs, network)
        self.size = own.size + CODE
        self.own, self.first, self._range = own, MLP([own.size, CODE]), network.message_range
        self.say, self.locate, self.hear = (
            nn.ModuleList(MLP([width, CODE]) for _ in range(network.hops)) for width in (CODE, 2, 2 * CODE)
        )
        self._pose = slice(inputs.newest - 4, inputs.newest)

    def forward(self, inputs: Tensor) -> Tensor:
        x, y, cos, sin = inputs[..., self._pose, None].unbind(-2)  # each [..., agents, 1]
        offset = Vec(x.mT - x, y.mT - y).inverse_rotate(Vec(cos, sin))  # [..., listener, speaker]
        agent = torch.arange(inputs.shape[-2], device=inputs.device)
        linked = ((offset.length() <= self._range) & (agent[:, None] != agent)).to(inputs.dtype)
        share = (linked / linked.sum(-1, keepdim=True).clamp(min=1))[..., None]
        own = self.own(inputs)
        hidden = self.first(own).relu()
        for say, locate, hear in zip(self.say, self.locate, self.hear, strict=True):
            messages = (say(hidden)[..., None, :, :] + locate(offset.stack(-1))).relu()
            hidden = hear(torch.cat([hidden, (messages * share).sum(-2)], -1)).relu()
        return torch.cat([own, hidden], -1)
