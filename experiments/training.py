"""A training run from start to finish: curves, checkpoints, the policy, its evaluation."""

import contextlib
import dataclasses
import math
import time

from tqdm import tqdm

from envsim.settings import build, to_plain
from experiments import runs
from experiments.config import Config
from experiments.evaluation import Evaluation, evaluate
from experiments.logs import STEP, Curves, Row
from experiments.runs import Run
from ippo import checkpoints
from ippo.policy import NetworkPolicy
from ippo.trainer import Trainer

CHECKPOINT_SECONDS = 5.0


def make_trainer(config: Config) -> Trainer:
    return Trainer(config.task, config.network, config.ppo, config.aids, config.seed, config.device, config.compile)


def train(
    config: Config, run: Run, resume: bool = False, show_progress: bool = True, trainer: Trainer | None = None
) -> Evaluation:
    """Trains into `run`, or carries on there, and evaluates the result."""
    trainer = trainer or make_trainer(config)
    with runs.exclusively(run.folder):
        if resume and run.exists:
            runs.check_same(run.config(), config)
        else:
            run.begin(config)
        curves = Curves(run.folder, runs.config_text(config), _restore(trainer, config, run))
        try:
            _learn(trainer, config, run, curves, show_progress)
        finally:
            with contextlib.suppress(OSError):  # on a full disk, the checkpoint's failure is the one to report
                curves.close(run.metrics)
        actor = trainer.model.actor
        checkpoints.save(run.folder / checkpoints.POLICY_FILE, actor)
        result = evaluate(config.task, NetworkPolicy(actor), config.eval_episodes, 0, config.device, config.compile)
        runs.write_json(run.evaluation, dataclasses.asdict(result))
    return result


def _restore(trainer: Trainer, config: Config, run: Run) -> list[Row]:
    """Loads the last checkpoint, if the run got as far as one, and returns the curves up to there."""
    path = run.folder / checkpoints.CHECKPOINT_FILE
    if not path.exists() and not (run.folder / checkpoints.POLICY_FILE).exists():
        return []
    saved = checkpoints.read(path)["training"]
    with checkpoints.blame(path):
        runs.check_same(build(Config, saved["config"]), config)
        trainer.load_state_dict(saved["trainer"])
        return saved["curves"]


def _learn(trainer: Trainer, config: Config, run: Run, curves: Curves, show_progress: bool) -> None:
    iterations, frames = config.ppo.iterations, config.ppo.frames
    trainer.warm_up()  # so that the bar's estimate, and the throughput, leave out any compiling
    layout = "{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}"
    with tqdm(
        total=iterations, initial=trainer.iteration, bar_format=layout, disable=not show_progress, mininterval=1
    ) as bar:
        saved_at = -math.inf
        while trainer.iteration < iterations:
            began = time.monotonic()
            row = trainer.iterate()
            now = time.monotonic()
            row["speed/agent_steps_per_second"] = frames * config.task.agents.count / (now - began)
            curves.add({STEP: trainer.iteration * frames, "unix_time": time.time()} | row)
            if trainer.iteration == iterations or now + (now - began) - saved_at > CHECKPOINT_SECONDS:
                training = {"config": to_plain(config), "trainer": trainer.state_dict(), "curves": curves.rows}
                checkpoints.save(run.folder / checkpoints.CHECKPOINT_FILE, trainer.model.actor, training)
                saved_at = now
            if (delivered := curves.recent("episode/delivery_rate")) is not None:
                bar.set_postfix_str(f"delivering {delivered:.0%}", refresh=False)
            bar.update()
