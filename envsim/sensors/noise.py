"""Real sensors' errors, from a counter-based RNG: each is a hash of the episode, the step, the agent and the ray.

So an observation is a pure function of the state, and no random numbers pass through memory.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.state import State
from envsim.world import Params

# Odd multipliers, as signed 32-bit integers: two from Wellons's `lowbias32`, and 2^32 over the golden ratio.
FIRST, SECOND, GOLDEN = 0x7FEB352D, 0x846CA68B - 2**32, 0x9E3779B9 - 2**32
BYTES_MEAN, BYTES_STD = 4 * 127.5, math.sqrt(4 * (256**2 - 1) / 12)  # of a sum of four


class LidarErrors(NamedTuple):
    """[agents, 1, envs]."""

    key: Tensor
    scale: Tensor  # m per unit of the sum of a hash's bytes
    lost_below: Tensor  # of a hash's upper 24 bits, with their sign
    range: Tensor
    resolution: Tensor

    @staticmethod
    def of(params: Params, state: State) -> LidarErrors:
        agents, key = state.agent_properties, agent_keys(state)
        lost_below = ((agents.lidar_dropout - 0.5) * 2**24).int()
        rows = (materialise(row)[:, None] for row in (key, agents.lidar_noise / BYTES_STD, lost_below))
        return LidarErrors(*rows, params.lidar_range, params.lidar_resolution.clamp(min=2**-40))  # type: ignore[call-arg]

    def apply(self, ranges: Tensor, classes: Tensor | None, first_ray: int) -> tuple[Tensor, Tensor | None]:
        """To a block of rays."""
        ray = torch.arange(first_ray, first_ray + ranges.shape[1], dtype=torch.int32, device=ranges.device)[:, None]
        bits = _mix(self.key + ray * GOLDEN)
        error = _centred_sum_of_bytes(bits) * self.scale
        measured = ((ranges + error).relu() * (1 / self.resolution)).round() * self.resolution
        is_lost = (bits * GOLDEN) >> 8 < self.lost_below
        ranges = torch.where(is_lost | (ranges >= self.range) | (measured > self.range), self.range, measured)
        return ranges, None if classes is None else torch.where(is_lost, 0.0, classes)


def agent_keys(state: State) -> Tensor:
    """[agents, envs], new at every step."""
    episode, radius = state.episode, state.agent_properties.radius
    index = torch.arange(radius.shape[0], dtype=torch.int32, device=radius.device)[:, None]
    return _mix(_mix(_mix(episode.key.int()) + episode.steps.int()) + index)


def standard_normal(keys: Tensor, draw: int) -> Tensor:
    """Unrelated to any other `draw`, and to the rays' errors."""
    bits = materialise(_mix(materialise(_mix(materialise(keys))) + draw))  # inlined, each hash would be traced 4 times
    return materialise(_centred_sum_of_bytes(bits) * (1 / BYTES_STD))


def _centred_sum_of_bytes(bits: Tensor) -> Tensor:
    """A sum of four uniform values is close to normal (Irwin and Hall)."""
    pairs = (bits & 0x00FF00FF) + ((bits >> 8) & 0x00FF00FF)
    return ((pairs & 0xFFFF) + (pairs >> 16)).float() - BYTES_MEAN


def _mix(bits: Tensor) -> Tensor:
    """The masks make the shifts logical ones."""
    bits = bits * FIRST
    bits = (bits ^ ((bits >> 15) & 0x1FFFF)) * SECOND
    return bits ^ ((bits >> 16) & 0xFFFF)
