"""popt ablate"""

import argparse
import contextlib
import itertools
import re
import sys
import time
from pathlib import Path

import torch

from envsim.config import documents
from envsim.config.schema import canonical, changed
from envsim.errors import InputError
from experiments import config, runs
from experiments.ablation import report, runner
from experiments.ablation.plan import Source, Trial, plan
from experiments.ablation.store import Store, slug
from experiments.ablation.study import DEFAULT_RECIPE, PAPERS_STUDIES, Study, load_study

SECONDS_PER_OPERATION = 1.9e-11  # per weight, agent and frame of one pass, on one core with bf16
SECONDS_BESIDE_TRAINING = 35  # of a run: its evaluations, and its share of the compiling


def run(args: argparse.Namespace) -> int:
    began = time.monotonic()
    loaded = [load_study(source) for source in dict.fromkeys(args.study or PAPERS_STUDIES)]
    studies = {slug(name): changed(study, {"seeds": args.seeds}) if args.seeds else study for name, study in loaded}
    if len(studies) < len(loaded):
        raise InputError("two studies have the same name, so their reports would share a folder; rename one")
    # A task that has a recipe of its own name is trained with that.
    has_recipe = args.task and canonical(args.task) in documents.preset_names(config.PRESETS)
    recipe = args.recipe or (args.task if has_recipe else DEFAULT_RECIPE)
    trials = {name: plan(study, recipe, args.changes, args.task) for name, study in studies.items()}
    all_trials = [trial for listed in trials.values() for trial in listed]

    names = [slug(Path(given).stem) for given in (args.recipe, args.task) if given]
    folder = Path(args.out).expanduser() if args.out else runs.RUNS / "-".join(["ablate", *names])
    shard = _shard(args.shard or "0/1")
    with contextlib.nullcontext() if args.shard else runs.exclusively(folder):  # each run has a lock of its own too
        store, at_once = Store(folder, args.stale), args.jobs or torch.get_num_threads()
        jobs = runner.pending_jobs(all_trials, store, shard)
        _announce_stale(all_trials, store)
        _announce(jobs, at_once, folder)
        try:
            failures = runner.run_jobs(jobs, at_once)
        except KeyboardInterrupt:
            print("Stopped. The same command carries on from here.", file=sys.stderr)
            return 130
        if args.shard:
            print("Once all shards are done, the same command without --shard writes the reports.")
        else:
            for name, study in studies.items():
                _report(name, study, trials[name], store, failures)
    print(f"\nDone in {(time.monotonic() - began) / 60:.1f} min.")
    for failure in failures.values():
        print(f"popt: failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


def _report(name: str, study: Study, trials: list[Trial], store: Store, failures: dict[Source, str]) -> None:
    own = list(dict.fromkeys(failures[trial.source] for trial in trials if trial.source in failures))
    print(f"\n{study.title or name}\n  Task: {report.describe_tasks(trials)}")
    for cell in report.write_report(name, study, trials, store, own):
        delivered, common = report.describe(cell, "success"), report.describe(cell, "paper_return")
        mark = "  (stale)" if cell.is_stale else ""
        print(f"  {cell.variant:<22} delivered {delivered:<28} return {common}{mark}")
    print(f"  {store.folder / 'reports' / name / report.PAGE_FILE}")


def _shard(text: str) -> runner.Shard:
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard takes I/N, from 0/N to one less than N, as in 0/4, not '{text}'")
    return runner.Shard(number=int(match[1]), total=int(match[2]))


def _announce_stale(trials: list[Trial], store: Store) -> None:
    if replaced := {trial.source for trial in trials if store.replaces_stale_run(trial)}:
        advice = "They stay, and new ones are trained beside them; --stale keep would use them"
        print(f"Other code trained {len(replaced)} of the stored runs. {advice}.", file=sys.stderr)
    if kept := {trial.source for trial in trials if store.is_stale(trial)}:
        advice = "They are used, and marked as stale; --stale retrain would train new ones beside them"
        print(f"Other code trained {len(kept)} of the stored runs. {advice}.", file=sys.stderr)


def _announce(jobs: list[runner.Job], at_once: int, folder: Path) -> None:
    configs = [job.source for job in jobs if job.run and not job.run.evaluation.exists()]
    seconds = sum(_rough_seconds(c) for c in configs if isinstance(c, config.Config)) / at_once
    duration = f"{seconds / 3600:.1f} hours" if seconds > 3600 else f"{max(1, round(seconds / 60))} min"
    expected = f": roughly {duration}, or three times that without bf16" if configs else ""
    print(f"{len(configs)} runs to train into {folder}, {at_once} at a time{expected}.", file=sys.stderr)


def _rough_seconds(settings: config.Config) -> float:
    widths = [100, *settings.network.hidden]
    weights = sum(a * b for a, b in itertools.pairwise(widths))
    samples = settings.ppo.iterations * settings.ppo.frames * settings.task.agents.count
    return SECONDS_BESIDE_TRAINING + samples * (settings.ppo.epochs + 1) * weights * 2 * SECONDS_PER_OPERATION
