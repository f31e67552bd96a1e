"""The replay buffer."""

from typing import Any

import torch
from torch import Tensor

from envsim.rng import RNG


class ReplayBuffer:
    """A ring of the latest rollouts, each of the same number of rows."""

    def __init__(self, rollouts: int) -> None:
        self._rollouts, self._added = rollouts, 0
        self._columns: list[Tensor] = []  # each [rollouts, rows, ...]

    def add(self, *columns: Tensor) -> None:
        self._columns = self._columns or [column.new_empty(self._rollouts, *column.shape) for column in columns]
        for kept, column in zip(self._columns, columns, strict=True):
            kept[self._added % self._rollouts] = column
        self._added += 1

    def sample(self, rows: int, rng: RNG) -> list[Tensor]:
        drawn = rng.index(min(self._added, self._rollouts) * self._columns[0].shape[1], rows)
        return [column.flatten(0, 1).index_select(0, drawn) for column in self._columns]

    def state_dict(self) -> dict[str, Any]:
        full = self._added >= self._rollouts  # a view would be saved with all of its storage
        return {"added": self._added, "columns": [c if full else c[: self._added].clone() for c in self._columns]}

    def load_state_dict(self, saved: dict[str, Any], device: torch.device) -> None:
        self._added, self._columns = 0, []
        for columns in zip(*saved["columns"], strict=True):
            self.add(*(column.to(device) for column in columns))
        self._added = saved["added"]
