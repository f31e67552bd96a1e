"""From the episodes that ended in a rollout to the figures that are logged."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.config.task import Reward
from envsim.state import State

TOTALS = ("count", "delivery_rate", "length", "energy")  # then each reward term


class Ending(NamedTuple):
    """What a rollout keeps of a `Step`, whose observations are large."""

    terminated: Tensor
    truncated: Tensor
    final_state: State


class Endings(NamedTuple):
    """Of all steps of one env group."""

    terminated: Tensor  # [steps, envs]
    truncated: Tensor
    final_states: Sequence[State]

    @staticmethod
    def of(steps: Sequence[Ending]) -> Endings:
        terminated, truncated, states = zip(*steps, strict=True)
        return Endings(torch.stack(terminated), torch.stack(truncated), states)

    def states_at(self, step: Tensor, window: slice) -> State:
        """Each env's at its own step, [envs], which lies in the window."""
        envs = torch.arange(len(step), device=step.device)
        return State.joined(self.final_states[window]).select((step - window.start) * len(step) + envs)


def episode_totals(endings: Endings) -> Tensor:
    """They can be summed over processes."""
    ended = (endings.terminated | endings.truncated).flatten()
    ends = State.joined(endings.final_states, only=("episode", "returns"))
    episode = ends.episode
    rows = torch.stack(
        [torch.ones_like(episode.steps), episode.success, episode.steps, episode.energy, *ends.returns.sums]
    )
    return torch.where(ended, rows, 0.0).sum(1)


def episode_means(totals: Tensor, weights: Mapping[str, float], processes: int) -> dict[str, float]:
    """`totals` is [env groups, totals], as a mean over the processes. If no episode ended, there is only the count."""

    def means_of(row: Tensor) -> dict[str, float]:
        return dict(zip([*TOTALS, *(f"{name} term" for name in weights)], (row / row[0]).tolist(), strict=True))

    def weighted(by: Mapping[str, float]) -> dict[str, float]:
        return {name: weight * means[f"{name} term"] for name, weight in by.items()}

    means = means_of(totals.sum(0))
    logged = {f"reward/{name}": value for name, value in weighted(weights).items()}
    logged |= {f"episode/{name}": means[name] for name in TOTALS}
    logged |= {
        "episode/count": float(round(totals[:, 0].sum().item() * processes)),
        "episode/return": sum(weighted(weights).values()),
        "episode/paper_return": sum(weighted(Reward().weights).values()),
    }
    for number, group in enumerate(totals if len(totals) > 1 else (), 1):
        logged |= {f"group_{number}/{name}": means_of(group)[name] for name in ("delivery_rate", "length")}
    return {name: value for name, value in logged.items() if math.isfinite(value)}
