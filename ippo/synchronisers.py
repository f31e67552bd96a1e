"""How an update is shared: not at all, between processes, or between robots."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, distributed

from envsim.compile.torch_internals import tree_map_only
from ippo.settings import Consensus


class Synchroniser:
    """The base is a process on its own. Weights and their gradient are [copies, size]."""

    rank, size = 0, 1

    def mean(self, values: Tensor) -> Tensor:
        """Over the processes."""
        return values

    def gather(self, own: Any) -> list[Any]:
        """For the first process: everyone's plain values and tensors, in the order of their ranks."""
        return [own]

    def broadcast(self, own: Any) -> Any:
        """The first process's value."""
        return own

    def constrain(self, gradient: Tensor, weights: Tensor, updates: int) -> Tensor:
        """The gradient to descend, after `updates` earlier ones."""
        return gradient

    def metrics(self, weights: Tensor) -> dict[str, Tensor]:
        return {}

    def state_dict(self) -> dict[str, Tensor]:
        return {}

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        pass


class AllReduce(Synchroniser):
    """Data parallelism over torch.distributed's default group: every process takes the same, mean step."""

    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def mean(self, values: Tensor) -> Tensor:
        total = values / self.size
        with _reaching_others():
            distributed.all_reduce(total)
        return total

    def gather(self, own: Any) -> list[Any]:
        everyone = [None] * self.size
        with _reaching_others():
            distributed.gather_object(tree_map_only(Tensor, Tensor.cpu, own), None if self.rank else everyone)
        return everyone

    def broadcast(self, own: Any) -> Any:
        values = [own]
        with _reaching_others():
            distributed.broadcast_object_list(values, 0)
        return values[0]


@contextlib.contextmanager
def _reaching_others() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ConnectionError("another process of this run has stopped; carry on with --resume") from error


class DiNNO(Synchroniser):
    """Consensus ADMM with a few gradient steps per round (Yu, Vincent and Schwager, 2022).

    Robot i descends  loss_i(w) + dual_i . w + penalty x sum over neighbours j of |w - (w_i + w_j) / 2|^2,
    with w_i and w_j as they were at the last exchange. Only weights pass between robots, and only along edges.
    """

    def __init__(self, settings: Consensus, weights: Tensor) -> None:
        self._settings, self._links = settings, links(settings.graph, len(weights)).to(weights.device)
        self._degree = self._links.sum(1, keepdim=True)
        self._dual, self._midpoints = torch.zeros_like(weights), torch.zeros_like(weights)

    def constrain(self, gradient: Tensor, weights: Tensor, updates: int) -> Tensor:
        if updates % self._settings.local_steps == 0:
            own, heard = self._degree * weights, self._links @ weights
            self._dual += self._settings.penalty * (own - heard)
            self._midpoints = (own + heard) / 2  # summed over the neighbours
        return gradient + self._dual + 2 * self._settings.penalty * (self._degree * weights - self._midpoints)

    def metrics(self, weights: Tensor) -> dict[str, Tensor]:
        """The robots' mean distance from their mean weights, over the length of those."""
        return {"disagreement": (weights - weights.mean(0)).norm(dim=1).mean() / weights.mean(0).norm()}

    def state_dict(self) -> dict[str, Tensor]:
        return {"dual": self._dual, "midpoints": self._midpoints}

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        self._dual.copy_(saved["dual"])
        self._midpoints.copy_(saved["midpoints"])


def links(graph: str, robots: int) -> Tensor:
    """[robots, robots]: 1 between neighbours."""
    apart = (torch.arange(robots)[:, None] - torch.arange(robots)).abs()
    linked = {"line": apart == 1, "ring": (apart == 1) | (apart == robots - 1), "complete": apart > 0}[graph]
    return (linked & (apart > 0)).float()
