"""A study's charts. A line is the mean over seeds, and its band spans them. Each is saved in every format."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from envsim.render.fonts import fonts_for
from experiments.ablation.results import CURVES, FIGURES, Cell
from experiments.ablation.study import Sweep
from experiments.logs import STEP

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#333333", "#999999", "#56b4e9"
DASHES = "-", "--", ":", "-."
MARKERS = "osD^v<>P"
STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "svg.fonttype": "none",  # text stays text, for an editor, and a browser finds its letters
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
FORMATS = ".png", ".svg", ".pdf"


def draw_curves(path: Path, curves: dict[str, dict[int, dict[str, np.ndarray]]], variants: Sequence[str]) -> None:
    with _style(variants):
        figure, charts = _charts(CURVES.values(), "team frames of training")
        for name, chart in zip(CURVES, charts, strict=True):
            chart.xaxis.set_major_formatter(EngFormatter(sep=""))
            for variant, seeds in curves.items():
                frames = np.unique(np.concatenate([run[STEP] for run in seeds.values()]))  # runs may differ in length
                rows = [np.interp(frames, run[STEP], run[name], np.nan, np.nan) for run in seeds.values()]
                _line(chart, variant, variants.index(variant), frames, rows)
        _save(figure, path)


def draw_sweep(path: Path, sweep: Sweep, cells: Sequence[Cell], variants: Sequence[str]) -> None:
    shown = "success", "steps", "energy_all"
    with _style([*variants, sweep.label or ""]):
        figure, charts = _charts((FIGURES[name].label for name in shown), sweep.label or sweep.setting)
        for name, chart in zip(shown, charts, strict=True):
            for index, variant in enumerate(variants):
                points = sorted((c for c in cells if c.variant == variant), key=lambda cell: cell.value or 0)
                seeds = {seed for cell in points for seed in cell.by_seed}
                rows = [[cell.by_seed.get(seed, {}).get(name) for cell in points] for seed in seeds]
                if points:
                    _line(chart, variant, index, [cell.value for cell in points], rows, MARKERS[index % len(MARKERS)])
            if min(sweep.values) > 0 and max(sweep.values) >= 20 * min(sweep.values):
                chart.set_xscale("log")
                chart.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                chart.xaxis.set_major_formatter("{x:g}")
                chart.minorticks_off()
        _save(figure, path)


@contextlib.contextmanager
def _style(texts: Iterable[str]) -> Iterator[None]:
    default, *others = fonts_for("".join(texts))
    for file in others:
        font_manager.fontManager.addfont(file)
    families = [font_manager.get_font(file).family_name for file in (default, *others)]
    style: Any = STYLE | {"font.family": [*families, "sans-serif"]}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # said once, above
        yield


def _charts(labels: Iterable[str], x_label: str) -> tuple[Figure, list[Any]]:
    """The first is always a share."""
    labels = list(labels)
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    charts = [figure.add_subplot(1, len(labels), k + 1, xlabel=x_label, ylabel=label) for k, label in enumerate(labels)]
    charts[0].set_ylim(-0.03, 1.03)
    return figure, charts


def _line(chart: Any, label: str, index: int, x: Any, by_seed: Any, marker: str | None = None) -> None:
    values, colour = np.ma.masked_invalid(np.array(by_seed, dtype=float)), COLOURS[index % len(COLOURS)]
    dashes = DASHES[index // len(COLOURS) % len(DASHES)]
    chart.plot(x, values.mean(0), dashes, color=colour, label=label, marker=marker, markersize=4)
    chart.fill_between(x, values.min(0), values.max(0), color=colour, alpha=0.18, linewidth=0)


def _save(figure: Figure, path: Path) -> None:
    lines = figure.axes[0].get_lines()
    labels = [str(line.get_label()) for line in lines]
    figure.legend(lines, labels, loc="outside upper center", ncols=min(len(lines), 6), frameon=False)
    for suffix in FORMATS:
        figure.savefig(path.with_name(path.stem + suffix), dpi=110)
