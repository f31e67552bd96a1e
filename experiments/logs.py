"""A run's curves: TensorBoard events, and the same numbers as CSV."""

import csv
import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from torch.utils.tensorboard import SummaryWriter

from envsim.files import write_atomically
from experiments.runs import EVENT_FILES

Row = dict[str, float]
STEP = "frames"  # team frames so far: the x axis of every curve
SPEED = "speed/agent_steps_per_second"


class Curves:
    """Starts from the rows that a checkpoint vouches for, so a resumed run shows no point twice and none too few."""

    def __init__(self, folder: Path, config_text: str, rows: list[Row]) -> None:
        earlier = list(folder.glob(EVENT_FILES))
        self.rows: list[Row] = []
        self._writer = SummaryWriter(str(folder), flush_secs=5)
        # Tells an open TensorBoard to forget what it has read. It takes a run's first such event for the start.
        events: Any = self._writer.file_writer
        for _ in range(2):
            events.add_event(Event(step=0, session_log=SessionLog(status=SessionLog.START)))
        self._writer.add_text("config", textwrap.indent(config_text, "    "))  # indented, Markdown shows it as it is
        for row in rows:
            self.add(row)
        self._writer.flush()
        for path in earlier:
            path.write_bytes(b"")  # not deleted, or TensorBoard's Python loader would wait for it for ever

    def add(self, row: Row) -> None:
        self.rows.append(row)
        for name, value in row.items():
            if "/" in name:
                self._writer.add_scalar(name, value, int(row[STEP]), walltime=row["unix_time"])

    def recent(self, name: str, episodes: int = 200) -> float | None:
        """The mean of an episode figure over at least the last `episodes` episodes."""
        total = count = 0.0
        for row in reversed(self.rows):
            total, count = total + row.get(name, 0) * row["episode/count"], count + row["episode/count"]
            if count >= episodes:
                break
        return total / count if count else None

    def close(self, csv_path: Path) -> None:
        self._writer.close()
        write_csv(csv_path, self.rows)


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    table = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    table.writeheader()
    table.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    write_atomically(path, text.getvalue())


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def read_rows(csv_path: Path) -> list[Row]:
    with csv_path.open(newline="") as file:
        return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(file)]
