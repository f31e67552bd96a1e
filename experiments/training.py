"""A training run from start to finish: curves, checkpoints, the policy, its evaluation."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

import torch
from tqdm import tqdm

from envsim import registry
from envsim.config.schema import build_stored, to_plain
from envsim.terms.extras import NO_EXTRAS, Extras
from experiments import needs, runs, validation
from experiments.config import Config
from experiments.evaluation import Evaluation, evaluate
from experiments.logs import SPEED, STEP, Curves, Row
from experiments.origin import Origin, OwnCode, own_code, registered_code
from experiments.policies import scripted
from experiments.runs import Run
from experiments.source_code import SourceTree, digest
from experiments.warm_start import initial_weights
from ippo.encoders import ENCODERS
from ippo.io import checkpoints
from ippo.learners import LEARNERS
from ippo.policy import NetworkPolicy
from ippo.synchronisers import Synchroniser
from ippo.trainer import Trainer

CHECKPOINT_SECONDS = 5.0
SAVING_SHARE = 0.02  # of the time, at most; a replay buffer makes checkpoints large


def make_trainer(
    config: Config, extras: Extras = NO_EXTRAS, processes: Synchroniser | None = None, run: Run | None = None
) -> Trainer:
    """A `run` that has a checkpoint no longer needs the policy that it started from."""
    trainer = Trainer(config, scripted()[config.teacher], extras, processes)
    if config.init:
        is_needed = not trainer.processes.rank and not (run and (run.folder / checkpoints.CHECKPOINT_FILE).exists())
        if weights := trainer.processes.broadcast(initial_weights(config.init, config) if is_needed else None):
            trainer.start_from(weights)
    return trainer


def train(
    config: Config,
    run: Run,
    resume: bool = False,
    show_progress: bool = True,
    trainer: Trainer | None = None,
    in_study: bool = False,
) -> Evaluation:
    """Trains into `run`, or carries on there, and evaluates the result. Of several processes, this is the first."""
    trainer = trainer or make_trainer(config, run=run)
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
        if is_resumed and config.ppo.iterations > run.config().ppo.iterations:
            run.lengthen(config)
        if is_resumed and trainer.iteration < config.ppo.iterations:
            run.record(_with_present_code(dataclasses.replace(run.origin(), own_code=own), config))
        curves = Curves(run.folder, runs.config_text(config), *(saved["curves"] if saved else ([], [])))
        try:
            _learn(trainer, config, run, curves, show_progress)
        finally:
            with contextlib.suppress(OSError):  # on a full disk, the checkpoint's failure is the one to report
                curves.close(run)
        checkpoints.save(run.folder / checkpoints.POLICY_FILE, trainer.actor)
        options = config.eval_episodes, 0, config.device, config.compile, trainer.extras
        result = evaluate(config.task, NetworkPolicy(trainer.actor), *options)
        runs.write_json(run.evaluation, dataclasses.asdict(result))
    return result


def training_code(config: Config, source: SourceTree) -> str:
    """A digest of all that decides this run's weights, beside its settings."""
    used: list[Any] = [Trainer, registry.look_up("encoder", config.network.encoder, ENCODERS)]
    used += [registry.look_up("learner", stage.learner, LEARNERS) for stage in config.all_stages]
    used += [scripted()[config.teacher]] if needs.IMITATION.is_met(config) else []
    ours = source.digest(*(base.__module__ for part in used for base in part.__mro__))
    theirs = [code.digest for code in registered_code(config.own_code).values()]
    theirs += [checkpoints.digest_of(config.init)] if config.init else []
    return digest([ours, *theirs]) if theirs else ours


def _with_present_code(origin: Origin, config: Config) -> Origin:
    """Only studies ask which code trained a run, so no other run waits for the digest."""
    if not origin.in_study:
        return origin
    versions = dict.fromkeys([*origin.code, training_code(config, SourceTree())])
    return dataclasses.replace(origin, code=tuple(versions))


def _own_code(config: Config, trainer: Trainer) -> dict[str, OwnCode]:
    """What the settings name, and what the trainer was given beside them."""
    functions: dict[str, Any] = {"reward": trainer.extras.reward, "observation": trainer.extras.observation}
    teacher = trainer.teacher
    if needs.IMITATION.is_met(config) and teacher is not scripted()[config.teacher]:
        functions["teacher"] = teacher
    passed = {role: own_code(function) for role, function in functions.items() if function is not None}
    return passed | registered_code(config.own_code)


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
        runs.check_same(build_stored(Config, saved["config"]), config)
        return {"trainer": saved["trainer"], "curves": (saved["curves"], saved["validation"])}


def _learn(trainer: Trainer, config: Config, run: Run, curves: Curves, show_progress: bool) -> None:
    iterations, frames = config.ppo.iterations, config.ppo.frames
    trainer.warm_up()  # so that the bar's estimate, and the throughput, leave out any compiling
    validate = _validating(trainer, config, run, curves)
    validate()
    layout = "{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"
    with tqdm(
        total=iterations, initial=trainer.iteration, bar_format=layout, disable=not show_progress, mininterval=1
    ) as bar:
        due = 0.0
        while trainer.iteration < iterations:
            began = time.monotonic()
            row: Row = trainer.iterate()
            seconds = time.monotonic() - began
            row[SPEED] = frames * config.task.agents.count / seconds
            curves.add({STEP: trainer.iteration * frames, "unix_time": time.time()} | row)
            validate()
            now = time.monotonic()
            if _agreed(trainer, trainer.iteration == iterations or now + seconds > due):
                training: dict[str, Any] = {"config": to_plain(config), "trainer": trainer.state_dict()}
                training |= {"curves": curves.rows, "validation": curves.validation}
                checkpoints.save(run.folder / checkpoints.CHECKPOINT_FILE, trainer.actor, training)
                due = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / SAVING_SHARE)
            if curves.validation:
                bar.set_postfix_str(f"delivering {curves.validation[-1][validation.DELIVERED]:.0%}", refresh=False)
            bar.update()


def _validating(trainer: Trainer, config: Config, run: Run, curves: Curves) -> Callable[[], None]:
    """A function to call after every iteration, and before the first."""
    schedule = validation.schedule(config, trainer.processes.size)
    validator = functools.cache(lambda: validation.Validator(config, trainer))

    def validate() -> None:
        frames = trainer.iteration * config.ppo.frames
        if trainer.iteration in schedule and all(row[STEP] < frames for row in curves.validation):
            row = {STEP: frames} | validator()() | {"unix_time": time.time()}
            if validation.best([*curves.validation, row]) is row:
                checkpoints.save(run.folder / checkpoints.BEST_FILE, trainer.actor)
            curves.add(row, is_validation=True)

    return validate
