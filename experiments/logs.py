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
from experiments.runs import EVENT_FILES, Run

Row = dict[str, float]
STEP = "frames"  # team frames so far: the x axis of every curve
SPEED = "speed/agent_steps_per_second"


class Curves:
    """Starts from the rows that a checkpoint vouches for, so a resumed run shows no point twice and none too few."""

    def __init__(self, folder: Path, config_text: str, rows: list[Row], validation: Sequence[Row] = ()) -> None:
        earlier = list(folder.glob(EVENT_FILES))
        self.rows: list[Row] = []
        self.validation: list[Row] = []
        self._writer = SummaryWriter(str(folder), flush_secs=5)
        # Tells an open TensorBoard to forget what it has read. It takes a run's first such event for the start.
        events: Any = self._writer.file_writer
        for _ in range(2):
            events.add_event(Event(step=0, session_log=SessionLog(status=SessionLog.START)))
        self._writer.add_text("config", textwrap.indent(config_text, "    "))  # indented, Markdown shows it as it is
        for row in sorted([*rows, *validation], key=lambda row: row[STEP]):  # TensorBoard drops what is out of order
            self.add(row, is_validation=row in validation)
        self._writer.flush()
        for path in earlier:
            path.write_bytes(b"")  # not deleted, or TensorBoard's Python loader would wait for it for ever

    def add(self, row: Row, is_validation: bool = False) -> None:
        (self.validation if is_validation else self.rows).append(row)
        for name, value in row.items():
            if "/" in name:
                self._writer.add_scalar(name, value, int(row[STEP]), walltime=row["unix_time"])

    def close(self, run: Run) -> None:
        self._writer.close()
        write_csv(run.metrics, self.rows)
        if self.validation:
            write_csv(run.validation, self.validation)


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
