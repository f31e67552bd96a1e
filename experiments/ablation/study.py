"""What a study's YAML file holds."""

import glob
import os
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from envsim.config import documents
from envsim.config.loading import PRESETS as TASKS
from envsim.config.schema import Changes, Count, Number, Section, Seed, build, flatten, one_or_many, section
from envsim.errors import InputError
from experiments import config

PRESETS = Path(__file__).parent / "studies"
DEFAULT_RECIPE = "studies"
PAPERS_STUDIES = "observability", "reward", "scale"

Text = Annotated[str, Field(min_length=1, max_length=80)]
Values = Annotated[tuple[Number, ...], BeforeValidator(one_or_many), Field(max_length=256)]


@section
class Variant(Section):
    name: Text
    config: str | None = None
    """A preset or a file of `popt train`, whose settings are laid over the recipe."""
    train: Changes = Field(default_factory=dict)
    """Settings of `popt train` that set this variant apart."""
    test: Changes = Field(default_factory=dict)
    """Settings of the task that change for its evaluation only."""
    policy: str | None = None
    """A scripted policy, which is evaluated and not trained."""
    runs: Annotated[tuple[str, ...], BeforeValidator(one_or_many), Field(max_length=100)] = ()
    """Finished runs, checkpoints or shipped policies, which stand for its seeds. `*` matches any part of a name."""
    sweeps: bool = True
    """Whether it takes part in the study's sweeps."""

    def __post_init__(self) -> None:
        if self.runs and (self.policy or self.config):
            raise ValueError("give 'runs' without a 'policy' or a 'config'")

    @property
    def is_trained(self) -> bool:
        """By the study."""
        return not (self.policy or self.runs)


@section
class Sweep(Section):
    """Evaluates every policy, unchanged, at several values of one setting of the task."""

    setting: str
    values: Annotated[Values, Field(min_length=1)]
    label: Text | None = None
    pictured: Values = ()
    """Values at which the first variant is drawn."""

    def __post_init__(self) -> None:
        if not set(self.pictured) <= set(self.values):
            raise ValueError("'pictured' must be among 'values'")


@section
class Study(Section):
    variants: Annotated[tuple[Variant, ...], Field(min_length=1, max_length=32)]
    title: Text | None = None
    description: str = ""
    train: Changes = Field(default_factory=dict)
    """Settings of `popt train` for all variants."""
    sweeps: Annotated[tuple[Sweep, ...], Field(max_length=8)] = ()
    seeds: Annotated[Count, Field(le=100)] | Annotated[tuple[Seed, ...], Field(min_length=1, max_length=100)] = 3
    """How many, counting from 0, or a list."""
    episodes: Count = 1000
    """Layouts per evaluation."""
    sweep_episodes: Count = 200
    """Layouts per point of a sweep."""

    def __post_init__(self) -> None:
        for kind, names in (("variant", [v.name for v in self.variants]), ("sweep", [s.setting for s in self.sweeps])):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"the {kind} '{repeated[0]}' is listed twice")

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seeds) if isinstance(self.seeds, int) else dict.fromkeys(self.seeds))


def load_study(source: str) -> tuple[str, Study]:
    """A preset or a file: its name, and its content."""
    path = documents.locate(source, PRESETS)
    document = documents.read(path)
    variants = document.get("variants")
    try:
        for holder in [document, *(variants if isinstance(variants, list) else [])]:
            if isinstance(holder, dict) and isinstance(holder.get("train"), dict):
                holder["train"] = _with_task_located(holder["train"], path.parent)
        for variant in variants if isinstance(variants, list) else []:
            if isinstance(variant, dict) and isinstance(variant.get("config"), str):
                variant["config"] = str(documents.locate(variant["config"], config.PRESETS, path.parent))
            if isinstance(variant, dict) and variant.get("runs"):
                variant["runs"] = _located_runs(variant["runs"], path.parent)
        study = build(Study, document)
        if "sweep_episodes" in document and not study.sweeps:
            raise InputError("sweep_episodes would have no effect: it needs sweeps")
        return path.stem, study
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _located_runs(patterns: object, folder: Path) -> list[str]:
    """Paths start from the study's folder. What matches none may be the name of a shipped policy."""
    found = []
    for pattern in map(str, one_or_many(patterns)):
        path = os.path.expanduser(pattern)
        matches = [path] if (folder / path).exists() else sorted(glob.glob(path, root_dir=folder))
        found += [os.path.abspath(folder / match) for match in matches] or [pattern]
    return list(dict.fromkeys(found))


def _with_task_located(train: documents.Document, folder: Path) -> documents.Document:
    """A task's file, and an `init`, lie beside the study's."""
    settings = flatten(train)
    if isinstance(init := settings.get("init"), str) and (folder / init).exists():
        settings["init"] = os.path.abspath(folder / init)
    named = config.pop_task(settings)
    if isinstance(named, str):
        named = str(documents.locate(named, TASKS, folder))
    return settings if named is None else settings | {"task.base": named}
