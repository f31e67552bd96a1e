"""From the episodes that ended in a rollout to the figures that are logged."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from envsim.config.task import Reward
from envsim.state import State

TOTALS = ("count", "delivery_rate", "length", "energy")  # then each reward term


def episode_totals(steps: Sequence[tuple[Tensor, State]]) -> Tensor:
    """From each step's flags of the envs that ended, and its final state. Totals can be summed over processes."""
    ended = torch.cat([flags for flags, _ in steps])
    ends = State.joined([state for _, state in steps], only=("episode", "returns"))
    episode = ends.episode
    rows = torch.stack(
        [torch.ones_like(episode.steps), episode.success, episode.steps, episode.energy, *ends.returns.sums]
    )
    return torch.where(ended, rows, 0.0).sum(1)


def episode_means(totals: Tensor, reward: Reward, processes: int) -> dict[str, float]:
    """`totals` is [env groups, totals], as a mean over the processes. If no episode ended, there is only the count."""

    def means_of(row: Tensor) -> dict[str, float]:
        return dict(zip([*TOTALS, *(f"{name} term" for name in reward.weights)], (row / row[0]).tolist(), strict=True))

    def weighted(weights: Reward) -> dict[str, float]:
        return {name: weight * means[f"{name} term"] for name, weight in weights.weights.items()}

    means = means_of(totals.sum(0))
    logged = {f"reward/{name}": value for name, value in weighted(reward).items()}
    logged |= {f"episode/{name}": means[name] for name in TOTALS}
    logged |= {
        "episode/count": float(round(totals[:, 0].sum().item() * processes)),
        "episode/return": sum(weighted(reward).values()),
        "episode/paper_return": sum(weighted(Reward()).values()),
    }
    for number, group in enumerate(totals if len(totals) > 1 else (), 1):
        logged |= {f"group_{number}/{name}": means_of(group)[name] for name in ("delivery_rate", "length")}
    return {name: value for name, value in logged.items() if math.isfinite(value)}
