"""What can be wrong with a step. One flag says whether anything is, and only then is the cause looked for."""

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.errors import InputError
from envsim.geometry.vec import Vec
from envsim.state import State
from envsim.step import Outcome
from envsim.world import StaticConfig


class SpareUsedTwiceError(Exception):
    """A user's termination ended an episode before its env had a new spare layout."""


def is_sound(config: StaticConfig, before: State, actions: Vec, outcome: Outcome) -> Tensor:
    faults = torch.where((actions.x.abs() < torch.inf) & (actions.y.abs() < torch.inf), 0.0, 1.0).sum(0)
    for values in _own_values(config, outcome).values():
        faults = faults + torch.where(values.abs() < torch.inf, 0.0, 1.0).flatten(0, -2).sum(0)
    if config.own("termination"):
        same_layout = outcome.state.episode.key == before.episode.key
        faults = faults + torch.where(same_layout & (outcome.state.episode.steps == 0), 1.0, 0.0)
    return materialise(faults).sum() == 0


def fault_of(config: StaticConfig, actions: Tensor, outcome: Outcome) -> Exception:
    """Of a step that was not sound. `actions` are [envs, agents, 2]."""
    suspects = {"actions hold": actions.permute(2, 1, 0)}
    suspects |= {f"{term} gave": values for term, values in _own_values(config, outcome).items()}
    for suspect, values in suspects.items():
        if envs := (~values.isfinite()).flatten(0, -2).any(0).nonzero().flatten().tolist():
            return InputError(f"{suspect} NaN or infinity in envs {envs[:10]}; no env was stepped")
    return SpareUsedTwiceError()


def _own_values(config: StaticConfig, outcome: Outcome) -> dict[str, Tensor]:
    """[..., envs] of each of the user's rewards and observations, which come after PoPT's."""
    rewards, observations = config.own("reward"), config.own("observation")
    if not rewards and not observations:
        return {}
    sums, widths = outcome.score.state.returns.sums, [term.width for term in observations]
    values = {str(term): sums[index][None] for index, term in enumerate(rewards, -len(rewards))}
    _, *readings = outcome.obs.split([outcome.obs.shape[1] - sum(widths), *widths], 1)
    return values | dict(zip(map(str, observations), readings, strict=True))
