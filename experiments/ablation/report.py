"""Writes a study's folder: CSV files, pictures, and one HTML page that holds them all."""

import base64
import math
import mimetypes
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from envsim.files import write_atomically
from experiments.ablation import charts
from experiments.ablation.plan import Trial
from experiments.ablation.results import (
    CURVES,
    FIGURES,
    GOOD,
    Cell,
    Cost,
    Difference,
    cells_of,
    costs_of,
    curves_of,
    differences_of,
)
from experiments.ablation.runner import policy_of
from experiments.ablation.store import Store, slug
from experiments.ablation.study import Study, Sweep
from experiments.config import Config
from experiments.logs import STEP, write_csv
from experiments.reference import describe_task
from experiments.rendering import Panel, render_side_by_side
from experiments.statistics import Estimate

PAGE_FILE = "report.html"
TEMPLATE = Path(__file__).with_name("page.html")


@dataclass(frozen=True)
class _SweepSection:
    label: str
    cells: list[Cell]
    chart: Path
    pictures: list[Path]


def write_report(name: str, study: Study, trials: Sequence[Trial], store: Store, failures: Sequence[str]) -> list[Cell]:
    """Returns the cells of its main table."""
    folder, variants = store.folder / "reports" / slug(name), [variant.name for variant in study.variants]
    folder.mkdir(parents=True, exist_ok=True)
    cells, curves = cells_of(trials, store), curves_of(trials, store)
    costs = costs_of(trials, store, curves)
    main = [cell for cell in cells if cell.setting is None]
    differences = differences_of(main)
    _write_tables(folder, cells, curves, costs)
    write_csv(
        folder / "differences.csv",
        [{"variant": each.cell.variant, "baseline": each.baseline.variant} | _estimates(each) for each in differences],
    )
    if curves:
        charts.draw_curves(folder / "curves.svg", curves, variants)

    done = [trial for trial in trials if store.result(trial).exists()]
    swept = [sweep for sweep in study.sweeps if any(cell.setting == sweep.setting for cell in cells)]
    trained = next((store.run_of(trial) for trial in done if isinstance(trial.source, Config)), None)
    page = _template().render(
        title=study.title or name,
        study=study,
        task=describe_tasks(trials),
        frames=trained and (ppo := trained.config().ppo).iterations * ppo.frames,
        finished=[variant.name for variant in study.variants if variant.runs],
        unvalidated=[variant for variant, seeds in curves.items() if any(run[STEP][0] for run in seeds.values())],
        differences=[each for each in differences if each.baseline is main[0]],
        failures=failures,
        cells=main,
        curves=folder / "curves.svg" if curves else None,
        costs={variant: [cost for cost in costs if cost.variant == variant] for variant in curves},
        pictures=_draw_episodes(folder / "episodes", [_panel(cell.variant, cell, done, store) for cell in main]),
        sweeps=[_draw_sweep(sweep, cells, done, store, folder, variants) for sweep in swept],
    )
    write_atomically(folder / PAGE_FILE, page)
    return main


def describe(cell: Cell | Difference, figure: str) -> str:
    """The mean, with its interval."""
    estimate = cell.estimate(figure)
    if estimate is None:
        return "-"
    mean, low, high = (_number(value, figure, _digits(estimate), isinstance(cell, Difference)) for value in estimate)
    return mean if estimate.low is None else f"{mean} ({low} to {high})"


def describe_tasks(trials: Sequence[Trial]) -> str:
    """That the variants are evaluated on, outside sweeps."""
    tasks = {trial.variant: trial.task for trial in trials if trial.setting is None}
    variants: dict[str, list[str]] = {}
    for variant, task in tasks.items():
        variants.setdefault(describe_task(task), []).append(variant)
    usual = max(variants, key=lambda text: len(variants[text]))
    others = [f"for {' and '.join(names)}: {text}" for text, names in variants.items() if text != usual]
    return "; ".join([usual, *others])


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(describe=describe, number=_number, whole=_whole, data_url=_data_url)
    return environment.from_string(TEMPLATE.read_text("utf-8"), {"figures": FIGURES, "good": f"{GOOD:.0%}"})


def _number(value: float | None, figure: str, digits: int = 0, signed: bool = False) -> str:
    if value is None:
        return "-"
    return format(value, ("+z" if signed else "z") + (".1%" if figure == "success" else f".{digits}f"))


def _digits(estimate: Estimate) -> int:
    """After the point: enough to tell the interval's ends apart."""
    width = (estimate.high or 0) - (estimate.low or 0)
    return min(3, max(0, math.ceil(math.log10(4 / width)))) if width > 0 else 0


def _whole(value: float | None) -> str:
    return "never" if value is None else f"{value:,.0f}"


def _data_url(path: Path) -> str:
    return f"data:{mimetypes.guess_file_type(path)[0]};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _draw_sweep(
    sweep: Sweep, cells: Sequence[Cell], done: Sequence[Trial], store: Store, folder: Path, variants: Sequence[str]
) -> _SweepSection:
    own, stem = [cell for cell in cells if cell.setting == sweep.setting], slug(sweep.setting)
    label, chart = sweep.label or sweep.setting, folder / f"{stem}.svg"
    charts.draw_sweep(chart, sweep, own, variants)
    pictured = [cell for cell in own if cell.variant == own[0].variant and cell.value in sweep.pictured]
    panels = [_panel(f"{label}: {cell.value:g}", cell, done, store) for cell in pictured]
    return _SweepSection(label, own, chart, _draw_episodes(folder / f"{stem}-episodes", panels))


def _panel(title: str, cell: Cell, done: Sequence[Trial], store: Store) -> Panel:
    """With the cell's first seed."""
    trial = next(t for t in done if (t.variant, t.setting, t.value) == (cell.variant, cell.setting, cell.value))
    return Panel(title, trial.task, policy_of(trial.source, store.run_of(trial)))


def _draw_episodes(stem: Path, panels: Sequence[Panel]) -> list[Path]:
    if not panels:
        return []
    still, moving = stem.with_name(f"{stem.name}.png"), stem.with_name(f"{stem.name}.gif")
    render_side_by_side(panels, still, moving)
    return [still, moving]


def _estimates(cell: Cell | Difference) -> dict[str, float | None]:
    row: dict[str, float | None] = {}
    for name in FIGURES:
        row |= zip((name, f"{name}_low", f"{name}_high"), cell.estimate(name) or (None,) * 3, strict=True)
    return row


def _write_tables(folder: Path, cells: Sequence[Cell], curves: dict, costs: Sequence[Cost]) -> None:
    results, summary = [], []
    for cell in cells:
        where = {"variant": cell.variant, "setting": cell.setting, "value": cell.value}
        for seed, result in cell.by_seed.items():
            figures = {name: result[name] for name in ("agents", "episodes", *FIGURES)}
            results.append(where | {"seed": seed} | figures | {"stale": seed in cell.stale_seeds})
        summary.append(where | {"seeds": len(cell.by_seed)} | _estimates(cell) | {"stale": cell.is_stale})
    points = [
        {"variant": variant, "seed": seed} | {name: float(run[name][index]) for name in (STEP, *CURVES)}
        for variant, seeds in curves.items()
        for seed, run in seeds.items()
        for index in range(len(run[STEP]))
    ]
    tables = {"results": results, "summary": summary, "curves": points, "costs": [cost._asdict() for cost in costs]}
    for name, rows in tables.items():
        write_csv(folder / f"{name}.csv", rows)
