"""A memory in time: the gated recurrent unit (Cho et al., 2014)."""

import math

import torch
from torch import Tensor, nn

from ippo.models.layers import MLP

LONGEST_MEMORY = 100  # steps, before learning


class GRU(nn.Module):
    """It appends its new state to a step's features, and then a 1 unless the episode has just begun."""

    def __init__(self, features: int, size: int) -> None:
        super().__init__()
        self._features, self._size = features, size
        self.from_features, self.from_state = MLP([features, 3 * size]), MLP([size, 3 * size])
        # Chrono initialisation (Tallec and Ollivier, 2018). Without it, every unit forgets in a step or two.
        with torch.no_grad():
            self.from_features.biases[0][size : 2 * size] = torch.linspace(0, math.log(LONGEST_MEMORY), size)

    def forward(self, features: Tensor, state: Tensor) -> Tensor:
        """An episode begins with a state of zeros."""
        goes_on = (state.abs().sum(-1, keepdim=True) > 0).to(state.dtype)
        return torch.cat([features, self._cell(self.from_features(features), state), goes_on], -1)

    def state_in(self, inputs: Tensor) -> Tensor:
        return inputs[..., self._features : self._features + self._size]

    def through_time(self, inputs: Tensor) -> Tensor:
        """Works the states of recorded inputs [sequences, steps, agents, size] out again, from each sequence's first.

        They then follow the present weights, and gradients flow back through them.
        """
        features, rest = inputs[..., : self._features], inputs[..., self._features + self._size :]
        states, news = [self.state_in(inputs[:, 0])], self.from_features(features[:, 1:])
        for new, goes_on in zip(news.unbind(1), rest[:, 1:, ..., :1].unbind(1), strict=True):
            states.append(self._cell(new, states[-1] * goes_on))
        return torch.cat([features, torch.stack(states, 1), rest], -1)

    def _cell(self, new: Tensor, state: Tensor) -> Tensor:
        (reset, keep, candidate), old = new.chunk(3, -1), self.from_state(state).chunk(3, -1)
        candidate = (candidate + (reset + old[0]).sigmoid() * old[2]).tanh()
        return candidate + (keep + old[1]).sigmoid() * (state - candidate)
