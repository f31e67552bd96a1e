"""Shortens the first run's wait: a second process compiles the networks while this one compiles the step."""

import contextlib
from collections.abc import Iterator

from envsim.config.schema import changed
from envsim.env import Env
from envsim.episodes import is_worth_compiling
from experiments.config import Config
from experiments.training import make_trainer
from experiments.workers import Worker
from ippo.trainer import Trainer


@contextlib.contextmanager
def compiling_networks(config: Config, trainer: Trainer) -> Iterator[None]:
    """The two meet at the cache's lock, so whichever comes second waits and then loads the result."""
    with contextlib.ExitStack() as stack:
        if trainer.processes.size == 1 and trainer.networks_need_compiling():
            stack.callback(Worker(_compile_networks, changed(config, {"init": None})).stop)
        yield


def _compile_networks(config: Config) -> None:
    make_trainer(config).warm_up_networks()
    if config.mix and config.task.has_routes and is_worth_compiling(config.task, config.eval_episodes):
        # The final evaluation's step, which no env group may share.
        Env(config.task, config.eval_episodes, device=config.device, compile="any").reset()
