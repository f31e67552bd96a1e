"""One line of the benchmark's report."""

from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    ours: float
    unit: str
    peer: str | None = None
    theirs: float | None = None

    @property
    def times_as_fast(self) -> float | None:
        if self.theirs is None:
            return None
        return self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours

    def __str__(self) -> str:
        text = f"{self.what:<62}{_rounded(self.ours):>12} {self.unit:<14}"
        if self.theirs is None or self.times_as_fast is None:
            return text.rstrip()
        return f"{text}{_rounded(self.times_as_fast):>5}x {self.peer} ({_rounded(self.theirs)})"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"
