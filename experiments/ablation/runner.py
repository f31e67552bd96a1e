"""Trains and evaluates whatever the studies still lack, one policy per core."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch
from tqdm import tqdm

from envsim.episodes import play_many
from envsim.errors import InputError
from envsim.files import write_atomically
from envsim.policy import Policy
from experiments import workers
from experiments.ablation.finished import Finished
from experiments.ablation.plan import Source, Trial
from experiments.ablation.store import Code, Store
from experiments.config import Config
from experiments.evaluation import paper_returns, summary
from experiments.policies import scripted_policy
from experiments.runs import Run, moved
from experiments.source_code import SourceTree
from experiments.training import train
from ippo import load_policy
from ippo.policy import NetworkPolicy


class Shard(NamedTuple):
    number: int  # from 0
    total: int


@dataclass
class Job:
    """One policy: its training, if it needs any, and every evaluation of it that is missing."""

    name: str
    source: Source
    run: Run | None
    code: Code  # that its results will be filed under
    trials: dict[Path, Trial] = field(default_factory=dict)


def pending_jobs(trials: Sequence[Trial], store: Store, shard: Shard) -> list[Job]:
    """Shards are dealt from all policies, so what is done already moves none."""
    own = list(dict.fromkeys(trial.source for trial in trials))[shard.number :: shard.total]
    jobs: dict[Source, Job] = {}
    for trial in trials:
        run, result = store.run_of(trial) if isinstance(trial.source, Config) else None, store.result(trial)
        if trial.source in own and (not result.exists() or (run and not run.evaluation.exists())):
            name = f"{trial.variant}, seed {trial.seed}" if trial.seed is not None else trial.variant
            jobs.setdefault(trial.source, Job(name, trial.source, run, store.code(trial.source))).trials[result] = trial
    # Seed by seed, so that workers compile different things, and a stopped study has something of every variant.
    return sorted(jobs.values(), key=lambda job: job.source.seed if isinstance(job.source, Config) else 0)


def run_jobs(jobs: Sequence[Job], at_once: int) -> dict[Source, str]:
    """Returns what failed, and why."""
    failures = {}
    with tqdm(total=len(jobs), unit="policy", smoothing=0, disable=not jobs) as bar:
        for job, failure in workers.run_all(_complete, jobs, at_once):
            if failure:
                failures[job.source] = f"{job.name}: {failure}"
                bar.write(f"Failed: {failures[job.source]}", file=bar.fp)
            bar.update()
    return failures


def policy_of(source: Source, run: Run | None) -> Policy:
    if isinstance(source, Finished):
        return NetworkPolicy(load_policy(source.source))
    return NetworkPolicy(load_policy(run.folder)) if run else scripted_policy(str(source))


def _complete(job: Job) -> None:
    torch.set_num_threads(1)
    if Code.of(job.source, SourceTree()) != job.code:  # a new process imports the code as it is by then
        raise InputError("the code has been edited since the study began; give the command again")
    if isinstance(job.source, Config) and job.run and not job.run.evaluation.exists():
        config = moved(job.run.config(), job.source) if job.run.exists else job.source  # 0.2.0 had other defaults
        train(config, job.run, resume=True, show_progress=False, in_study=True)
    policy = policy_of(job.source, job.run)
    for path, trial in job.trials.items():
        played = play_many(trial.task, policy, trial.episodes, 0, trial.device, trial.compile)
        columns = {"delivered": played.delivered, "steps": played.steps, "energy": played.energy}
        layouts = {name: column.tolist() for name, column in (columns | {"return": paper_returns(played)}).items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        result = dataclasses.asdict(summary(played, trial.task.agents.count, 0))
        write_atomically(path, json.dumps(result | {"layouts": layouts}))
