import pytest
import torch

from envsim import make_env
from envsim.compile import cuda_graphs as replaying
from envsim.compile.cuda_graphs import Replayed
from tests.learning import small_trainer
from tests.scenes import chase


@pytest.fixture(autouse=True)
def captures(monkeypatch):
    """A stand-in with the rules of a CUDA graph: it reads the captured inputs, and overwrites the same outputs."""
    made = []

    def capture(run, inputs):
        outputs = [torch.empty_like(output) for output in run(inputs)]
        made.append(inputs)
        return lambda: torch._foreach_copy_(outputs, run(inputs)), outputs

    monkeypatch.setattr(replaying, "capture", capture)
    monkeypatch.setattr(replaying, "CALLS_BEFORE_CAPTURE", 1)
    return made


def replay(function):
    function._run = Replayed(function._run_eagerly, function._first_unchanging)


def test_replayed_steps_equal_direct_ones_and_stay_as_they_were_returned(captures):
    direct, replayed = (make_env("floor", 4, compile=False, changes={"max_steps": 5}) for _ in range(2))
    replay(replayed._transition.function)
    direct.reset(), replayed.reset()
    pairs = [(direct.step(chase(direct)), replayed.step(chase(replayed))) for _ in range(12)]
    assert all(torch.equal(a.obs, b.obs) and torch.equal(a.reward, b.reward) for a, b in pairs)
    assert len(captures) == 2  # the step, and the step without substeps that only observes


def test_replayed_training_equals_direct_training(captures):
    direct, replayed = small_trainer(), small_trainer()
    replay(replayed.learner.optimiser.gradient), replay(replayed.collector.explore)
    assert [direct.iterate() for _ in range(3)] == [replayed.iterate() for _ in range(3)]
    assert len(captures) == 2
