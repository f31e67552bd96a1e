from unittest import mock

import pytest
import torch

from envsim import make_env
from envsim.compile import cuda_graphs
from tests.learning import small_trainer
from tests.scenes import chase, drive


@pytest.fixture(autouse=True)
def captures(monkeypatch):
    """A stand-in with the rules of a CUDA graph: it reads the captured inputs, and overwrites the same outputs."""
    made = []

    def capture(run, inputs):
        outputs = [torch.empty_like(output) for output in run(inputs)]
        made.append(inputs)
        return lambda: torch._foreach_copy_(outputs, run(inputs)), outputs

    monkeypatch.setattr(cuda_graphs, "capture", capture)
    monkeypatch.setattr(cuda_graphs, "CALLS_BEFORE_CAPTURE", 1)
    return made


def as_on_a_gpu():
    """A function decides at its first call whether to use graphs."""
    return mock.patch.object(torch.Tensor, "is_cuda", True)


def test_an_eager_step_is_captured_and_its_results_stay_as_they_were_returned(captures):
    direct, replayed = (make_env("floor", 4, compile=False, changes={"max_steps": 5}) for _ in range(2))
    direct.reset()
    with as_on_a_gpu():
        replayed.reset()
    pairs = [(direct.step(chase(direct)), replayed.step(chase(replayed))) for _ in range(12)]
    assert len(captures) == 1 and not replayed.is_compiled
    assert all(torch.equal(a.obs, b.obs) and torch.equal(a.reward, b.reward) for a, b in pairs)
    assert all(torch.equal(a.final_obs, b.final_obs) for a, b in pairs)
    assert len(captures) == 2  # the step without substeps, which only observes


def test_a_graph_is_not_replayed_for_state_that_needs_another_path(captures):
    direct, replayed = (make_env("floor", 4, compile=False) for _ in range(2))
    direct.reset()
    with as_on_a_gpu():
        replayed.reset()
    for fields in {}, {"lidar_noise": 0.1}, {"payload_mass": 0.1}:
        before = len(captures)
        for env in direct, replayed:
            env.set_state(**fields)
        assert torch.equal(drive(direct, (1, 0), 3).obs, drive(replayed, (1, 0), 3).obs)
        assert len(captures) > before


def test_replayed_training_equals_direct_training(captures):
    direct, replayed = small_trainer(), small_trainer()
    with as_on_a_gpu():
        replayed.warm_up_networks()
    assert [direct.iterate() for _ in range(3)] == [replayed.iterate() for _ in range(3)]
    assert len(captures) == 2
