"""Every learner's loss, as pure functions."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

# Actions are clipped, so a wider spread costs nothing and explores no more. A bonus for it would grow it without end.
WIDEST_REWARDED_STD = 1.25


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
    batch: Batch,
    mean: Tensor,
    log_std: Tensor,
    values: Tensor,
    clip: float,
    value_weight: float,
    entropy_weight: float,
    joint: bool = False,
) -> tuple[Tensor, Diagnostics]:
    """Schulman et al. (2017). With `joint`, the team's actions count as one."""
    log_ratio = log_prob(batch.actions, mean, log_std) - batch.log_probs
    log_ratio = (log_ratio.sum(-1, keepdim=True) if joint else log_ratio).clamp(max=20)
    ratio = log_ratio.exp()
    policy_loss = -torch.minimum(ratio * batch.advantages, ratio.clamp(1 - clip, 1 + clip) * batch.advantages).mean()
    value_loss = (values - batch.returns).square().mean()
    entropy = log_std.sum(-1).mean() + math.log(2 * math.pi * math.e)
    kl, clip_fraction = (ratio - 1 - log_ratio).mean(), ((ratio - 1).abs() > clip).float().mean()
    bonus = entropy - (log_std - math.log(WIDEST_REWARDED_STD)).relu().sum(-1).mean()
    loss = policy_loss + value_weight * value_loss - entropy_weight * bonus
    return loss, Diagnostics(policy_loss, value_loss, entropy, kl, clip_fraction)


def imitation_loss(actions: Tensor, taught: Tensor) -> Tensor:
    """A smoothed distance, not its square: where the teacher goes either left or right, the student picks a side."""
    return ((actions - taught).square().sum(-1) + 0.01).sqrt().mean()


def td_target(rewards: Tensor, next_values: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    """[rows, agents], but for the flags, [rows]."""
    return rewards + gamma * torch.where(terminated[..., None], 0.0, next_values)


def maddpg_loss(values: Tensor, targets: Tensor, own_values: Tensor, own_actions: Tensor) -> tuple[Tensor, Tensor]:
    """The critic's and the actor's loss. `own_values` are with each agent's action replaced by what it would do now.

    Beyond the force limit a critic has no gradient, so a penalty there keeps the actor from drifting off.
    """
    return (values - targets).square().mean(), (own_actions.abs() - 1).relu().square().mean() - own_values.mean()


def vdn_loss(values: Tensor, chosen: Tensor, targets: Tensor) -> Tensor:
    """`values` [rows, agents, forces], the index `chosen` [rows, agents], and the team's `targets` [rows]."""
    is_chosen = chosen[..., None] == torch.arange(values.shape[-1], device=values.device)
    return (torch.where(is_chosen, values, 0.0).sum((-2, -1)) - targets).square().mean()
