"""Halves the first run's wait: a second process compiles the networks while this one compiles the step."""

import contextlib
import multiprocessing
import signal
from collections.abc import Iterator

from experiments.config import Config
from experiments.training import make_trainer
from ippo.trainer import Trainer


@contextlib.contextmanager
def compiling_networks(config: Config, trainer: Trainer) -> Iterator[None]:
    """The two meet at the cache's lock, so whichever comes second waits and then loads the result."""
    if not trainer.networks_need_compiling():
        yield
        return
    helper = multiprocessing.get_context("spawn").Process(target=_compile_networks, args=(config,), daemon=True)
    helper.start()
    try:
        yield
    finally:
        helper.kill()
        helper.join()


def _compile_networks(config: Config) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    make_trainer(config).warm_up_networks()
