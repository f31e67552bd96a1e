"""A training run from start to finish: curves, checkpoints, the policy, its evaluation."""

import contextlib
import dataclasses
import time
from typing import Any

import torch
from tqdm import tqdm

from envsim.config.schema import build, to_plain
from envsim.terms.extras import NO_EXTRAS, Extras
from experiments import needs, runs
from experiments.config import Config
from experiments.evaluation import Evaluation, evaluate
from experiments.logs import SPEED, STEP, Curves, Row
from experiments.origin import Origin, OwnCode, own_code
from experiments.policies import SCRIPTED
from experiments.runs import Run
from experiments.source_code import SourceTree
from ippo.encoders import ENCODERS
from ippo.io import checkpoints
from ippo.learners import LEARNERS
from ippo.policy import NetworkPolicy
from ippo.synchronisers import Synchroniser
from ippo.trainer import Trainer

CHECKPOINT_SECONDS = 5.0
SAVING_SHARE = 0.02  # of the time, at most; a replay buffer makes checkpoints large


def make_trainer(config: Config, extras: Extras = NO_EXTRAS, processes: Synchroniser | None = None) -> Trainer:
    return Trainer(config, SCRIPTED[config.teacher], extras, processes)


def train(
    config: Config,
    run: Run,
    resume: bool = False,
    show_progress: bool = True,
    trainer: Trainer | None = None,
    in_study: bool = False,
) -> Evaluation:
    """Trains into `run`, or carries on there, and evaluates the result. Of several processes, this is the first."""
    trainer = trainer or make_trainer(config)
    with runs.exclusively(run.folder):
        own, is_resumed = _own_code(config, trainer), resume and run.exists
        if is_resumed:
            runs.check_same(run.config(), config)
            run.origin().check_own_code(own, f"resume {run.folder}")
        else:
            run.begin(config, _with_present_code(Origin(in_study=in_study, code=(), own_code=own), config))
        saved = _last_checkpoint(run, config)
        trainer.processes.broadcast(saved and saved["trainer"])
        if saved:
            with checkpoints.blame(run.folder / checkpoints.CHECKPOINT_FILE):
                trainer.load_state_dict(saved["trainer"])
        if is_resumed and trainer.iteration < config.ppo.iterations:
            run.record(_with_present_code(dataclasses.replace(run.origin(), own_code=own), config))
        curves = Curves(run.folder, runs.config_text(config), saved["curves"] if saved else [])
        try:
            _learn(trainer, config, run, curves, show_progress)
        finally:
            with contextlib.suppress(OSError):  # on a full disk, the checkpoint's failure is the one to report
                curves.close(run.metrics)
        checkpoints.save(run.folder / checkpoints.POLICY_FILE, trainer.actor)
        options = config.eval_episodes, 0, config.device, config.compile, trainer.extras
        result = evaluate(config.task, NetworkPolicy(trainer.actor), *options)
        runs.write_json(run.evaluation, dataclasses.asdict(result))
    return result


def training_code(config: Config, source: SourceTree) -> str:
    """A digest of the part of PoPT that decides this run's weights."""
    used = [Trainer, ENCODERS[config.network.encoder], *(LEARNERS[stage.learner] for stage in config.all_stages)]
    teachers = [SCRIPTED[config.teacher]] if needs.IMITATION.is_met(config) else []
    return source.digest(*(part.__module__ for part in [*used, *teachers]))


def _with_present_code(origin: Origin, config: Config) -> Origin:
    """Only studies ask which code trained a run, so no other run waits for the digest."""
    if not origin.in_study:
        return origin
    versions = dict.fromkeys([*origin.code, training_code(config, SourceTree())])
    return dataclasses.replace(origin, code=tuple(versions))


def _own_code(config: Config, trainer: Trainer) -> dict[str, OwnCode]:
    """What the trainer was given that no setting names."""
    functions: dict[str, Any] = {"reward": trainer.extras.reward, "observation": trainer.extras.observation}
    teacher = trainer.teacher
    if needs.IMITATION.is_met(config) and teacher is not SCRIPTED[config.teacher]:
        functions["teacher"] = teacher
    return {role: own_code(function) for role, function in functions.items() if function is not None}


def assist(config: Config, trainer: Trainer) -> None:
    """What every process but the first does meanwhile. It never touches the run's folder."""
    if saved := trainer.processes.broadcast(None):
        trainer.load_state_dict(saved)
    trainer.warm_up()
    while trainer.iteration < config.ppo.iterations:
        trainer.iterate()
        if _agreed(trainer, False):
            trainer.state_dict()


def _agreed(trainer: Trainer, wanted: bool) -> bool:
    """Whether any process wants it."""
    return bool(trainer.processes.mean(torch.tensor(float(wanted))))


def _last_checkpoint(run: Run, config: Config) -> dict | None:
    """Its `training` part, if the run got as far as one."""
    path = run.folder / checkpoints.CHECKPOINT_FILE
    if not path.exists() and not (run.folder / checkpoints.POLICY_FILE).exists():
        return None
    saved = checkpoints.read(path)["training"]
    with checkpoints.blame(path):
        runs.check_same(build(Config, saved["config"]), config)
        return {"trainer": saved["trainer"], "curves": saved["curves"]}


def _learn(trainer: Trainer, config: Config, run: Run, curves: Curves, show_progress: bool) -> None:
    iterations, frames = config.ppo.iterations, config.ppo.frames
    trainer.warm_up()  # so that the bar's estimate, and the throughput, leave out any compiling
    layout = "{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"
    with tqdm(
        total=iterations, initial=trainer.iteration, bar_format=layout, disable=not show_progress, mininterval=1
    ) as bar:
        due = 0.0
        while trainer.iteration < iterations:
            began = time.monotonic()
            row: Row = trainer.iterate()
            now = time.monotonic()
            row[SPEED] = frames * config.task.agents.count / (now - began)
            curves.add({STEP: trainer.iteration * frames, "unix_time": time.time()} | row)
            if _agreed(trainer, trainer.iteration == iterations or now + (now - began) > due):
                training = {"config": to_plain(config), "trainer": trainer.state_dict(), "curves": curves.rows}
                checkpoints.save(run.folder / checkpoints.CHECKPOINT_FILE, trainer.actor, training)
                due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / SAVING_SHARE)
            if (delivered := curves.recent("episode/delivery_rate")) is not None:
                bar.set_postfix_str(f"delivering {delivered:.0%}", refresh=False)
            bar.update()
