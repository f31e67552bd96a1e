"""Generalised advantage estimation (Schulman et al., 2016)."""

import torch
from torch import Tensor


def advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """All [steps, envs, agents], but for the flags, [steps, envs].

    `next_values` are of what each step led to, before any reset. So a time-out bootstraps from its final
    observation, a delivery from nothing, and neither looks into the next episode.
    """
    errors = rewards + gamma * torch.where(terminated[..., None], 0.0, next_values) - values
    carry = gamma * lam * ~(terminated | truncated)[..., None]
    result = errors.clone()
    for step in reversed(range(len(rewards) - 1)):
        result[step].addcmul_(carry[step], result[step + 1])
    return result
