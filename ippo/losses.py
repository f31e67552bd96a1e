"""PPO's loss (Schulman et al., 2017), as pure functions."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """Rows are team frames."""

    inputs: Tensor  # [rows, agents, size]
    actions: Tensor  # [rows, agents, 2], as drawn: in the actor's frame, not yet clipped
    log_probs: Tensor  # [rows, agents]
    advantages: Tensor  # [rows, agents]
    returns: Tensor  # [rows, agents]


class Diagnostics(NamedTuple):
    policy_loss: Tensor
    value_loss: Tensor
    entropy: Tensor
    kl: Tensor
    clip_fraction: Tensor


def log_prob(actions: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Of a diagonal Gaussian. Actions are clipped by the env, not squashed, so this is finite when they saturate."""
    return (-0.5 * ((actions - mean) * (-log_std).exp()).square() - log_std).sum(-1) - math.log(2 * math.pi)


def ppo_loss(
    batch: Batch, mean: Tensor, log_std: Tensor, values: Tensor, clip: float, value_weight: float, entropy_weight: float
) -> tuple[Tensor, Diagnostics]:
    log_ratio = (log_prob(batch.actions, mean, log_std) - batch.log_probs).clamp(max=20)
    ratio = log_ratio.exp()
    policy_loss = -torch.minimum(ratio * batch.advantages, ratio.clamp(1 - clip, 1 + clip) * batch.advantages).mean()
    value_loss = (values - batch.returns).square().mean()
    entropy = log_std.sum() + math.log(2 * math.pi * math.e)
    kl, clip_fraction = (ratio - 1 - log_ratio).mean(), ((ratio - 1).abs() > clip).float().mean()
    loss = policy_loss + value_weight * value_loss - entropy_weight * entropy
    return loss, Diagnostics(policy_loss, value_loss, entropy, kl, clip_fraction)
