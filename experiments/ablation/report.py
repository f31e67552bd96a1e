"""Writes a study's folder: CSV files, pictures, and one HTML page that holds them all."""

import base64
import html
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from envsim.config.loading import load_task
from envsim.files import write_atomically
from experiments.ablation import charts
from experiments.ablation.plan import Store, Trial, slug
from experiments.ablation.results import CURVES, FIGURES, GOOD, Cell, Cost, cells_of, costs_of, curves_of
from experiments.ablation.runner import policy_of
from experiments.ablation.study import Study
from experiments.config import Config
from experiments.logs import STEP, write_csv
from experiments.rendering import Panel, render_side_by_side

PAGE_FILE = "report.html"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #2b3340; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% } table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 1rem 0 }
td { white-space: nowrap }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #dde1e8; text-align: right; vertical-align: top }
th:first-child, td:first-child { text-align: left } small { display: block; color: #667085 } .failed { color: #c02626 }
"""


def write_report(name: str, study: Study, trials: Sequence[Trial], store: Store, failures: Sequence[str]) -> list[Cell]:
    """Returns the cells of its main table."""
    folder, variants = store.folder / "reports" / slug(name), [variant.name for variant in study.variants]
    folder.mkdir(parents=True, exist_ok=True)
    cells, curves = cells_of(trials, store), curves_of(trials, store)
    costs = costs_of(trials, store, curves)
    _write_tables(folder, cells, curves, costs)
    main = [cell for cell in cells if cell.setting is None]
    body = [_tag("h1", study.title or name), _tag("p", study.description), _tag("p", _method(study, trials))]
    body += [f'<p class="failed">Failed, and left out: {html.escape(failure)}</p>' for failure in failures]
    body.append(_table(main))
    if curves:
        charts.draw_curves(folder / "curves.png", curves, variants)
        body += [_tag("h2", "Training"), _image(folder / "curves.png"), _cost_table(costs)]

    first_of: dict[str, Trial] = {}
    for trial in trials:
        if trial.setting is None and store.result(trial).exists():
            first_of.setdefault(trial.variant, trial)
    panels = [_panel(trial, store, trial.variant) for trial in first_of.values()]
    body += _episodes(folder / "episodes", panels, "One layout, with each variant's first seed")

    for sweep in study.sweeps:
        swept, stem = [cell for cell in cells if cell.setting == sweep.setting], slug(sweep.setting)
        if not swept:
            continue
        charts.draw_sweep(folder / f"{stem}.png", sweep, swept, variants)
        body += [_tag("h2", f"Against {sweep.label or sweep.setting}"), _image(folder / f"{stem}.png")]
        lead, label = first_of[swept[0].variant], sweep.label or sweep.setting
        played = [c.value for c in swept if c.variant == lead.variant and c.value in sweep.pictured]
        panels = [_panel(lead, store, f"{label}: {value:g}", {sweep.setting: value}) for value in played]
        body += _episodes(folder / f"{stem}-episodes", panels, f"One layout, with {lead.variant}")
        body.append(f"<details><summary>All figures</summary>{_table(swept)}</details>")

    head = (
        f'<meta charset="utf-8"><meta name="viewport" content="width=device-width">{_tag("title", study.title or name)}'
    )
    page = f'<!doctype html>\n<html lang="en"><head>{head}<style>{STYLE}</style></head>\n<body>\n'
    write_atomically(folder / PAGE_FILE, page + "\n".join(body) + "\n</body></html>\n")
    return main


def describe(cell: Cell, figure: str) -> str:
    """The mean over seeds, with its interval."""
    estimate = cell.estimate(figure)
    if estimate is None:
        return "-"
    mean, low, high = (_number(figure, value) for value in estimate)
    return mean if estimate.low is None else f"{mean} ({low} to {high})"


def _number(figure: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}" if figure == "success" else str(round(value))


def _method(study: Study, trials: Sequence[Trial]) -> str:
    frames = [t.source.ppo.iterations * t.source.ppo.frames for t in trials if isinstance(t.source, Config)]
    trained = (
        f"Each run had {frames[0]:,} team frames; seeds {', '.join(map(str, study.seed_list))}. " if frames else ""
    )
    swept = f" ({study.sweep_episodes:,} in sweeps)" if study.sweeps else ""
    return (
        f"{trained}Policies act with their mean, on the same {study.episodes:,} unseen layouts{swept}. "
        "A table gives the mean over seeds, its 95% t interval, and below them each seed's figure. "
        "In a chart, the band spans the seeds."
    )


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(text)}</{name}>"


def _image(path: Path) -> str:
    data = base64.b64encode(path.read_bytes()).decode()
    return f'<p><img alt="{html.escape(path.stem)}" src="data:image/{path.suffix[1:]};base64,{data}"></p>'


def _table(cells: Iterable[Cell]) -> str:
    rows = ["".join(_tag("th", label) for label in ["variant", *(label for label, *_ in FIGURES.values())])]
    for cell in cells:
        row = _tag("td", cell.variant if cell.value is None else f"{cell.variant}, at {cell.value:g}")
        for figure in FIGURES:
            each = ", ".join(_number(figure, result[figure]) for result in cell.by_seed.values())
            row += f"<td>{describe(cell, figure)}{_tag('small', each) if len(cell.by_seed) > 1 else ''}</td>"
        rows.append(row)
    return _rows(rows)


def _cost_table(costs: Sequence[Cost]) -> str:
    labels = "variant", "actor's parameters", f"team frames to {GOOD:.0%}", f"seconds to {GOOD:.0%}", "seconds in all"
    rows = ["".join(_tag("th", label) for label in labels)]
    for variant, group in itertools.groupby(costs, lambda cost: cost.variant):
        seeds = list(group)
        each = [[getattr(cost, name) for cost in seeds] for name in ("frames_to_90", "seconds_to_90", "seconds")]
        texts = ["; ".join("never" if value is None else f"{value:,.0f}" for value in values) for values in each]
        rows.append("".join(_tag("td", text) for text in (variant, f"{seeds[0].parameters:,}", *texts)))
    note = (
        "Each seed's figure, from the curves above, whose episodes explore. Seconds are on one core, without compiling."
    )
    return _rows(rows) + _tag("small", note)


def _rows(rows: Iterable[str]) -> str:
    return "<table>" + "\n".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _panel(trial: Trial, store: Store, title: str, changes: dict | None = None) -> Panel:
    return Panel(title, load_task(trial.task, changes), policy_of(trial.source, store.run_of(trial)))


def _episodes(stem: Path, panels: Sequence[Panel], heading: str) -> list[str]:
    if not panels:
        return []
    still, moving = stem.with_name(f"{stem.name}.png"), stem.with_name(f"{stem.name}.gif")
    render_side_by_side(panels, still, moving)
    return [_tag("h3", heading), _image(still), _image(moving)]


def _write_tables(folder: Path, cells: Sequence[Cell], curves: dict, costs: Sequence[Cost]) -> None:
    results, summary = [], []
    for cell in cells:
        where = {"variant": cell.variant, "setting": cell.setting, "value": cell.value}
        for seed, result in cell.by_seed.items():
            results.append(where | {"seed": seed} | {name: result[name] for name in ("agents", "episodes", *FIGURES)})
        row: dict = where | {"seeds": len(cell.by_seed)}
        for name in FIGURES:
            row |= zip((name, f"{name}_low", f"{name}_high"), cell.estimate(name) or (None,) * 3, strict=True)
        summary.append(row)
    points = [
        {"variant": variant, "seed": seed} | {name: float(run[name][index]) for name in (STEP, *CURVES)}
        for variant, seeds in curves.items()
        for seed, run in seeds.items()
        for index in range(len(run[STEP]))
    ]
    tables = {"results": results, "summary": summary, "curves": points, "costs": [cost._asdict() for cost in costs]}
    for name, rows in tables.items():
        write_csv(folder / f"{name}.csv", rows)
