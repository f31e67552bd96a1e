"""Functions in processes of their own, which end when this process does."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from envsim.errors import InputError
from experiments import code_files


class Worker:
    def __init__(self, function: Callable[..., object], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")  # torch's threads do not survive a fork
        self.answer, sender = context.Pipe(duplex=False)
        self._process = context.Process(
            target=_work, args=(sender, code_files.LOADED, function, arguments), daemon=True
        )
        self._process.start()
        sender.close()

    def failure(self) -> str | None:
        """Waits for the end, and says what went wrong, if anything."""
        with self.answer:
            try:
                return self.answer.recv()
            except EOFError:
                self._process.join()
                return f"its process ended with code {self._process.exitcode}"
            finally:
                self._process.join()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.answer.close()


def run_all(function: Callable[[Any], object], jobs: Iterable[Any], at_once: int) -> Iterator[tuple[Any, str | None]]:
    """Yields each job as it ends, with its failure or None. No job's failure, or death, touches another."""
    waiting = list(jobs)
    running: dict[Any, tuple[Any, Worker]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                job = waiting.pop(0)
                worker = Worker(function, job)
                running[worker.answer] = job, worker
            for answer in multiprocessing.connection.wait(list(running)):
                job, worker = running.pop(answer)
                yield job, worker.failure()
    finally:
        for _, worker in running.values():
            worker.stop()


def _work(
    answer: multiprocessing.connection.Connection, code: list[Path], function: Callable[..., object], arguments: tuple
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        code_files.load(code)
        function(*arguments)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        answer.send(code_files.blame(error) or cause)
    else:
        answer.send(None)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
