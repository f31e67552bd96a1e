"""Run folders: making one, finding one again, and what lies in it."""

import contextlib
import importlib.metadata
import itertools
import json
import platform
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from envsim.config import documents
from envsim.config.schema import build, build_stored, changed, flatten, to_plain
from envsim.errors import InputError
from envsim.files import partial_name, write_atomically
from experiments.config import CONFIG_FILE, Config
from experiments.origin import Origin
from ippo.io.migrations.recipe import is_former_record, up_to_date

RUNS = Path("runs")
ORIGIN_FILE, LOCK_FILE = "origin.json", ".lock"
CODE_FOLDER = "code"  # copies of the user's files, for the record. Nothing loads them
EVENT_FILES = "events.out.tfevents.*"
MOVABLE = ("device", "compile")  # settings that a resumed run may change


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def evaluation(self) -> Path:
        return self.folder / "evaluation.json"

    @property
    def gif(self) -> Path:
        return self.folder / "rollout.gif"

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.csv"

    @property
    def validation(self) -> Path:
        return self.folder / "validation.csv"

    @property
    def exists(self) -> bool:
        return (self.folder / CONFIG_FILE).is_file()

    @property
    def is_of_a_former_release(self) -> bool:
        return is_former_record(documents.read(self.folder / CONFIG_FILE))

    def config(self) -> Config:
        if not self.exists:
            raise InputError(f"{self.folder} is not a run folder: it has no {CONFIG_FILE}")
        return build_stored(Config, up_to_date(documents.read(self.folder / CONFIG_FILE)))

    def origin(self) -> Origin:
        path = self.folder / ORIGIN_FILE
        if not path.exists():  # up to 0.2.0, only the names of the event files hold the time
            stamps = (re.search(r"\d+", file.name) for file in self.folder.glob(EVENT_FILES))
            began = max((int(stamp[0]) for stamp in stamps if stamp), default=0)
            return Origin(time=began, in_study=self.folder.match("training/*/seed-*"))
        try:
            return build(Origin, json.loads(path.read_bytes()))
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from None

    def record(self, origin: Origin) -> None:
        """With the present time and place."""
        write_json(self.folder / ORIGIN_FILE, to_plain(origin) | {"time": time.time(), "folder": str(self.folder)})

    def begin(self, config: Config, origin: Origin) -> None:
        """Records what is about to run. Refuses a folder that holds anything."""
        self.check_unused()
        self.record(origin)  # first, since the config is what makes a folder a run
        write_atomically(self.folder / CONFIG_FILE, config_text(config))
        for file in dict.fromkeys(Path(code.file) for code in (origin.own_code or {}).values() if code.file):
            (self.folder / CODE_FOLDER).mkdir(exist_ok=True)
            write_atomically(self.folder / CODE_FOLDER / file.name, file.read_bytes())
        versions = {name: importlib.metadata.version(name) for name in ("popt", "torch", "numpy")}
        versions["torch"] = getattr(sys.modules.get("torch"), "__version__", versions["torch"])  # with its build's tag
        versions |= {"python": platform.python_version(), "platform": platform.platform()}
        write_json(self.folder / "versions.json", versions)

    def lengthen(self, config: Config) -> None:
        """The checkpoint holds the same actor as the policy's file, which would pass for the finished one."""
        for finished in self.evaluation, self.folder / "policy.pt", self.gif:
            finished.unlink(missing_ok=True)
        write_atomically(self.folder / CONFIG_FILE, config_text(config))

    def check_unused(self) -> None:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file; give --out a folder")
        ours = {LOCK_FILE, ORIGIN_FILE, partial_name(ORIGIN_FILE), partial_name(CONFIG_FILE)}
        if self.folder.exists() and any(entry.name not in ours for entry in self.folder.iterdir()):
            advice = "Add --resume to carry on with it, or choose" if self.exists else "Choose"
            raise InputError(f"{self.folder} is not empty, and a new run never overwrites. {advice} another --out.")


@contextlib.contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Holds a folder against other processes. The system frees it however this one ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    with lock:
        yield


def new_run(name: str) -> Run:
    """A folder under runs/ that nobody else has."""
    RUNS.mkdir(exist_ok=True)
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    folder, repeats = RUNS / stem, itertools.count(2)
    while True:
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return Run(folder)
        folder = RUNS / f"{stem}-{next(repeats)}"


def all_runs() -> list[Run]:
    """Those at any depth under runs/ that belong to no study."""
    found = (Run(path.parent) for folder in RUNS.glob("*/") for path in folder.rglob(CONFIG_FILE))
    return [run for run in found if not run.origin().in_study]


def latest_run() -> Run:
    """The last to begin or resume, by its own record. A run wins over its copies."""
    if not (found := all_runs()):
        raise InputError(f"there is no run under {RUNS}/ yet, outside studies. Train one first, or name a folder.")
    newest = max(run.origin().time for run in found)
    copies = [run for run in found if run.origin().time == newest]
    in_place = [run for run in copies if Path(run.origin().folder or "").resolve() == run.folder.resolve()]
    return min(in_place or copies, key=lambda run: (run.folder / CONFIG_FILE).stat().st_ctime_ns)


def config_text(config: Config) -> str:
    return yaml.safe_dump(to_plain(config), sort_keys=False, default_flow_style=None, allow_unicode=True)


def check_same(started: Config, asked: Config) -> None:
    """Refuses to resume with other settings. Where and how it computes may change, and it may grow longer."""
    old, new = flatten(to_plain(started)), flatten(to_plain(asked))
    free = {*MOVABLE, *(["ppo.iterations"] if asked.ppo.iterations > started.ppo.iterations else [])}
    differing = [key for key in old | new if old.get(key) != new.get(key) and key not in free]
    if changes := [f"{key} was {old.get(key, 'off')}, not {new.get(key, 'off')}" for key in differing]:
        raise InputError(f"cannot resume with changed settings: {'; '.join(changes)}")


def moved(started: Config, asked: Config) -> Config:
    """The settings that a run began with, computed where and how it is asked for now."""
    return changed(started, {key: getattr(asked, key) for key in MOVABLE})


def write_json(path: Path, content: object) -> None:
    write_atomically(path, json.dumps(content, indent=2) + "\n")
