"""Keeps a stock of fresh layouts."""

import copy

import torch

from envsim.config.task import Task
from envsim.rng import RNG
from envsim.scene.arena_layouts import ArenaLayouts
from envsim.scene.bodies import BodyDrawer
from envsim.scene.disturbances import Disturbances
from envsim.scene.map_layouts import MapLayouts
from envsim.sensors.scan_rate import with_scan
from envsim.state import State


class Spawner:
    def __init__(
        self, task: Task, num_envs: int, seed: int, device: torch.device, disturbances: Disturbances, reward_terms: int
    ) -> None:
        self._task, self._device, bodies = task, device, BodyDrawer(task, disturbances, reward_terms, device)
        self.layouts: ArenaLayouts | MapLayouts = (MapLayouts if task.map else ArenaLayouts)(
            task, num_envs, bodies, device
        )
        self.seed(0)
        self.layouts.check_room(self._rngs)
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._rngs = {stream: RNG(seed, stream, self._device) for stream in ("scenes", "teams", "properties")}
        self._drawn_from = self._rng_states()
        self._stock: State | None = None
        self._left = 0  # layouts at the front of the stock that nobody has taken

    def take(self, count: int) -> State:
        """`count` layouts that have not been used before."""
        taken: list[State] = []
        while count:
            if self._stock is None or not self._left:
                self._restock()
                continue
            some = min(count, self._left)
            taken.append(self._stock.select(slice(self._left - some, self._left)))
            count, self._left = count - some, self._left - some
        return taken[0] if len(taken) == 1 else State.joined(taken)

    def fork(self) -> Spawner:
        """A spawner that goes on as this one would, and leaves it alone."""
        fork = copy.copy(self)
        fork._rngs = copy.deepcopy(self._rngs)
        return fork

    def state_dict(self) -> dict:
        return {"drawn_from": self._drawn_from, "left": self._left}

    def load_state_dict(self, saved: dict) -> None:
        for stream, rng in self._rngs.items():
            rng.load_state_dict(saved["drawn_from"][stream])
        self._restock()
        self._left = min(self._left, saved["left"])

    def _rng_states(self) -> dict:
        return {stream: rng.state_dict() for stream, rng in self._rngs.items()}

    def _restock(self) -> None:
        self._drawn_from = self._rng_states()
        stock = self.layouts.draw(self._rngs)
        if rate := self._task.lidar.rate:
            stock = with_scan(stock, self._rngs["properties"].uniform(*rate, 1, stock.num_envs))
        self._stock, self._left = stock, stock.num_envs
