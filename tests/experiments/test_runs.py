"""Which run is meant, and what it takes to go on with one."""

import functools
import os
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from envsim import Extras, InputError
from experiments import runs
from experiments.config import Config, load_config
from experiments.logs import STEP, Curves
from experiments.origin import Origin, own_code
from experiments.runs import Run
from experiments.training import make_trainer, train
from heuristics.pushers.teacher import Teacher
from ippo.trainer import Trainer
from tests.experiments.commands import TINY, events

BRIEF = load_config({option[2:]: value for option, value in zip(TINY[::2], TINY[1::2], strict=True)})


def begun(folder, **origin):
    Path(folder).mkdir(parents=True)
    Run(Path(folder)).begin(Config(), Origin(**origin))
    return Run(Path(folder))


def as_of_0_2_0(folder, began):
    run = begun(folder)
    (run.folder / runs.ORIGIN_FILE).unlink()
    (run.folder / f"events.out.tfevents.{began}.host.1.0").touch()
    return run


def test_latest_is_the_last_run_to_begin_at_any_depth_and_no_copy_or_study():
    older, newer = begun("runs/older"), begun("runs/exp/seed1")
    begun("runs/ablate/training/a/seed-0", in_study=True)
    for source, backup in [(older, "runs/older-backup"), (newer, "runs/a"), (newer, "runs/z")]:
        shutil.copytree(source.folder, backup, copy_function=shutil.copy)
    for run in older, newer:
        os.utime(run.folder / runs.CONFIG_FILE)
    assert runs.latest_run() == newer


def test_latest_finds_a_run_that_was_renamed():
    begun("runs/older")
    begun("runs/newer").folder.rename("runs/best")
    assert runs.latest_run().folder == Path("runs/best")


def test_runs_of_earlier_releases_go_by_the_time_in_their_event_files():
    newer = as_of_0_2_0("runs/newer", 1_700_000_500)
    as_of_0_2_0("runs/older", 1_700_000_000)
    as_of_0_2_0("runs/ablate/training/a/seed-0", 1_700_000_900)
    assert runs.latest_run() == newer
    assert begun("runs/today") == runs.latest_run()


def test_a_damaged_record_is_named(popt):
    (begun("runs/a").folder / runs.ORIGIN_FILE).write_bytes(b"\xff{")
    assert "runs/a/origin.json is damaged" in popt("eval", status=2).err


def bonus(before, after, weight=1):
    return weight * after.alive.float()


class Mine(Teacher):
    pass


def test_a_run_with_a_users_reward_goes_on_only_with_it(popt):
    run, extras = Run(Path("run")), Extras(reward=bonus)
    first = train(BRIEF, run, trainer=make_trainer(BRIEF, extras))
    assert "your reward 'bonus'" in popt("train", "--resume", "--out", "run", status=2).err
    assert "cannot repeat run" in popt("train", "--config", "run/config.yaml", status=2).err
    assert "your reward 'bonus'" in popt("eval", "run", "--episodes", 1).out
    for other in Extras(), Extras(reward=lambda before, after: bonus(before, after)):
        with pytest.raises(InputError, match="your reward 'bonus'"):
            train(BRIEF, run, resume=True, trainer=make_trainer(BRIEF, other))
    assert train(BRIEF, run, resume=True, trainer=make_trainer(BRIEF, extras)) == first


def test_a_run_goes_on_with_no_code_that_it_did_not_have(run):
    with pytest.raises(InputError, match="no reward of your own"):
        train(BRIEF, Run(run), resume=True, trainer=make_trainer(BRIEF, Extras(reward=bonus)))


def test_a_run_with_a_users_teacher_goes_on_only_with_it():
    config, run = load_config(BRIEF, {"learner": "cloning"}), Run(Path("run"))
    train(config, run, trainer=Trainer(config, teacher=Mine))
    with pytest.raises(InputError, match="your teacher 'Mine'"):
        train(config, run, resume=True)


def test_an_edited_function_is_another():
    origin = Origin(own_code={"reward": own_code(globals()["bonus"])})
    origin.check_own_code({"reward": own_code(functools.partial(globals()["bonus"]))}, "resume")

    def bonus(before, after, weight=2):
        return weight * after.alive.float()

    with pytest.raises(InputError, match="edited"):
        origin.check_own_code({"reward": own_code(bonus)}, "resume")


def test_an_open_tensorboard_follows_a_resumed_run_and_shows_no_point_twice():
    def write(kept, new):
        rows = [{STEP: step, "unix_time": 1, "a/b": 0.5} for step in [*kept, *new]]
        curves = Curves(Path("run"), "seed: 0", rows[: len(kept)])
        for row in rows[len(kept) :]:
            curves.add(row)
        curves.close(Run(Path("run")))

    def shown():
        return [point.step for point in tensorboard.Reload().Tensors("a/b")]

    write(kept=[], new=[1, 2, 3])
    tensorboard = EventAccumulator("run", tensor_size_guidance={"scalars": 0})
    assert shown() == [1, 2, 3]
    write(kept=[1, 2], new=[3, 4])
    assert shown() == [1, 2, 3, 4] == [point.step for point in events("run").Scalars("a/b")]
