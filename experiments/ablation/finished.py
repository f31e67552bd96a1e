"""Policies that were trained outside a study, and take part in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envsim.config.layers import Layer
from envsim.errors import InputError
from experiments.config import Part
from experiments.policies import own_task, stored_actor
from experiments.runs import Run
from ippo.io.checkpoints import POLICY_FILE, digest_of, file_of


@dataclass(frozen=True)
class Finished:
    source: str
    digest: str  # of its file, so that a run which has been lengthened is evaluated anew
    seed: int

    @property
    def run(self) -> Run | None:
        """None for a checkpoint on its own, which has no curves."""
        run = Run(Path(self.source))
        return run if run.exists else None


def finished(sources: Sequence[str]) -> list[Finished]:
    """With the seeds that they were trained with or, where those do not tell them apart, with their numbers."""
    seeds = [run.config().seed for source in sources if (run := Run(Path(source))).exists]
    seeds = seeds if len(set(seeds)) == len(sources) else list(range(len(sources)))
    return [Finished(source, digest_of(source), seed) for source, seed in zip(sources, seeds, strict=True)]


def as_recipe(sources: Sequence[str]) -> Part:
    """The task that they were trained on, in place of the recipe's."""
    for source in sources:
        if not file_of(source).exists():
            raise InputError(f"'{source}' is not a run folder, a checkpoint or a shipped policy")
        if Path(source).is_dir() and file_of(source).name != POLICY_FILE:
            raise InputError(f"the run {source} is unfinished; resume it, or name one of its .pt files")
    first, *others = (stored_actor(Path(source)) for source in sources)
    if any(other.task != first.task or other.network != first.network for other in others):
        raise InputError("its runs differ in their task or their network; give each kind a variant of its own")
    settings = {f"task.{path}": value for path, value in own_task(first).items()}
    return Part(Layer(settings, is_request=False, is_record=True))
