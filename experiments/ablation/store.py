"""A folder of runs and results. They are found by their settings and their code, so studies share them and carry on."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from envsim import registry
from envsim.config.schema import changed, flatten, to_plain
from experiments.ablation.finished import Finished
from experiments.ablation.plan import Source, Trial
from experiments.config import CONFIG_FILE, Config
from experiments.evaluation import evaluate
from experiments.needs import NEEDS
from experiments.origin import UNRECORDED, registered_code
from experiments.policies import scripted_policy
from experiments.runs import MOVABLE, Run
from experiments.source_code import SourceTree, digest
from experiments.training import training_code
from ippo import load_policy
from ippo.policy import NetworkPolicy

StalePolicy = Literal["keep", "retrain"] | None
"""What to do about runs that other code trained. None keeps only those whose code is not known."""


@dataclass(frozen=True)
class Code:
    """Digests of the parts of PoPT that a policy's results depend on."""

    training: str | None  # None where the study trains nothing
    evaluation: str

    @staticmethod
    def of(source: Source, tree: SourceTree) -> Code:
        player = type(scripted_policy(source)) if isinstance(source, str) else NetworkPolicy
        evaluation = tree.digest(evaluate.__module__, *(base.__module__ for base in player.__mro__))
        if isinstance(source, Finished):
            evaluation = digest([evaluation, _digests([("encoder", load_policy(source.source).network.encoder)])])
        elif isinstance(source, str):
            evaluation = digest([evaluation, _digests([("policy", source)])])
        return Code(training_code(source, tree) if isinstance(source, Config) else None, evaluation)


@dataclass(frozen=True)
class _Entry:
    run: Run
    code: tuple[str, ...]  # as in Origin


class Store:
    """It deletes nothing, so when an edit is undone, the runs and results from before it count again."""

    def __init__(self, folder: Path, stale: StalePolicy = None, tree: SourceTree | None = None) -> None:
        self.folder, self._stale = folder, stale
        self.code = functools.cache(functools.partial(Code.of, tree=tree or SourceTree()))
        self._own_digests = functools.cache(_digests)
        self._stored: dict[str, list[_Entry]] = defaultdict(list)  # by settings, newest first
        self._former: dict[str, list[_Entry]] = defaultdict(list)  # those of 0.2.0, by their effective settings
        self._chosen: dict[str, _Entry] = {}
        found = [Run(path.parent) for path in sorted(folder.glob(f"training/*/*/{CONFIG_FILE}"))]
        self._taken = set(found)
        for run in sorted(found, key=lambda run: run.origin().time, reverse=True):
            config, entry = run.config(), _Entry(run, run.origin().code or (UNRECORDED,))
            self._stored[_settings(config)].append(entry)
            if run.is_of_a_former_release:
                self._former[_effective_settings(config, config.seed)].append(entry)

    def run_of(self, trial: Trial) -> Run | None:
        if isinstance(trial.source, Finished):
            return trial.source.run
        return self._entry(trial.source, trial).run if isinstance(trial.source, Config) else None

    def is_stale(self, trial: Trial) -> bool:
        """Whether its run is one that other code has trained, wholly or in part."""
        source = trial.source
        return isinstance(source, Config) and self._entry(source, trial).code != (self.code(source).training,)

    def replaces_stale_run(self, trial: Trial) -> bool:
        source = trial.source
        if not isinstance(source, Config):
            return False
        stored = self._stored_for(source, trial)
        return bool(stored) and self._entry(source, trial) not in stored

    def result(self, trial: Trial) -> Path:
        source = trial.source
        policy: object = source.digest if isinstance(source, Finished) else source
        if isinstance(source, Config):
            policy = [_settings(source), self._entry(source, trial).code[0]]
        code = self.code(source).evaluation, self._own_digests(tuple(trial.task.own_terms))
        name = digest([policy, code, to_plain(trial.task), trial.episodes])
        return self.folder / "evaluations" / f"{name}.json"

    def _entry(self, config: Config, trial: Trial) -> _Entry:
        if _settings(config) not in self._chosen:
            self._chosen[_settings(config)] = self._usable(config, trial) or self._new_entry(config, trial.variant)
        return self._chosen[_settings(config)]

    def _stored_for(self, config: Config, trial: Trial) -> list[_Entry]:
        """Runs with these settings, then those that 0.2.0 trained for the same study, with the defaults that it had."""
        former = self._former[_effective_settings(trial.former, config.seed)] if trial.former and self._former else []
        return [*self._stored[_settings(config)], *former]

    def _usable(self, config: Config, trial: Trial) -> _Entry | None:
        stored = [entry for entry in self._stored_for(config, trial) if entry not in self._chosen.values()]
        usable = [entry for entry in stored if entry.code == (self.code(config).training,)]
        if self._stale == "keep":
            usable += stored
        elif self._stale is None:
            usable += [entry for entry in stored if entry.code[0] == UNRECORDED]
        return next(iter(usable), None)

    def _new_entry(self, config: Config, variant: str) -> _Entry:
        """Named variant/seed, so that TensorBoard's filter picks out a variant and overlays its seeds."""
        code, name = str(self.code(config).training), slug(variant)
        suffix = digest([_settings(changed(config, {"seed": 0})), code])
        while (run := Run(self.folder / "training" / name / f"seed-{config.seed}")) in self._taken:
            name, suffix = f"{slug(variant)}-{suffix[:6]}", digest(suffix)
        self._taken.add(run)
        return _Entry(run, (code,))


def _digests(names: Iterable[tuple[registry.Kind, str]]) -> list[str | None]:
    """Of those that are the user's."""
    return [code.digest for code in registered_code(name for name in names if name in registry.ENTRIES).values()]


def slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.casefold()))[:60] or "unnamed"


@functools.cache
def _settings(config: Config) -> str:
    return digest({key: value for key, value in to_plain(config).items() if key not in MOVABLE})


@functools.cache
def _effective_settings(config: Config, seed: int) -> str:
    """Without those that have no effect, which 0.2.0's studies could set and today's cannot."""
    left_out = {*MOVABLE, *(path for path, need in NEEDS.items() if not need.is_met(config))}
    return digest(
        {path: value for path, value in flatten(to_plain(config)).items() if path not in left_out} | {"seed": seed}
    )
