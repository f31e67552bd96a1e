from pathlib import Path

import pytest
import torch

from envsim.env import Env
from envsim.episodes import play
from envsim.rng import derive_seed
from experiments import validation
from experiments.config import load_config
from experiments.logs import STEP, read_rows
from experiments.runs import Run
from experiments.training import make_trainer, train
from ippo import load_policy
from ippo.policy import NetworkPolicy
from tests.learning import SMALL, small_config


def test_it_starts_at_frame_0_and_leaves_the_weights_alone(monkeypatch):
    monkeypatch.setattr(validation, "TIME_SHARE", 100)
    for name, episodes in ("with", 4), ("without", 0):
        train(small_config({"validation_episodes": episodes, "eval_episodes": 1}), Run(Path(name)))
    assert [row[STEP] for row in read_rows(Path("with/validation.csv"))] == [0, 48, 96, 144, 192]
    torch.testing.assert_close(load_policy("with").state_dict(), load_policy("without").state_dict(), atol=0, rtol=0)
    assert not Path("without/best.pt").exists()


@pytest.mark.parametrize("method", [{}, {"mix": [{"task": {"agents.count": 2}}]}, {"network.history": 2}])
def test_it_measures_the_policy_as_it_would_be_used(method):
    config = small_config(method | {"validation_episodes": 4})
    trainer = make_trainer(config)
    trainer.iterate()
    validator, env = validation.Validator(config, trainer), Env(config.task, 4, validation.SEED, compile=False)
    played = play(env, NetworkPolicy(trainer.actor))
    assert validator() == validator()
    assert validator()["validation/energy"] == pytest.approx(played.energy.mean().item(), rel=1e-4)
    assert derive_seed(0, "evaluation 0") != validation.SEED


@pytest.mark.slow
def test_a_run_that_falls_apart_shows_it_and_keeps_its_best_policy(capsys):
    easy = {"task.goal.x": 0.75, "task.goal.y": 0, "task.payload": {"x": 0.2, "y": 0, "mass": 1}, "task.max_steps": 100}
    ruinous = {"ppo": {"learning_rate": 0.3, "critic_warmup": 0}, "validation_episodes": 8, "eval_episodes": 8}
    small = {key: value for key, value in SMALL.items() if key != "network.hidden"}
    result = train(load_config("default", {"init": "generalist"}, small, easy, ruinous), Run(Path("run")))
    first, *_, last = (row[validation.DELIVERED] for row in read_rows(Path("run/validation.csv")))
    assert first > 0.5 and last == result.success == 0 and capsys.readouterr().err.rstrip().endswith("delivering 0%")
    assert torch.equal(load_policy("run/best.pt").mean.weights[0], load_policy("generalist").mean.weights[0])


@pytest.mark.parametrize("preset", ["default", "table1", "floor", "generalist", "turtlebot3"])
def test_every_schedule_spans_its_run(preset):
    config = load_config(preset)
    first, *middle, last = validation.schedule(config)
    assert (first, last) == (0, config.ppo.iterations) and 1 <= len(middle) < validation.MOST_POINTS
