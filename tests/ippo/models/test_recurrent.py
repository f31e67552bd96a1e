import pytest
import torch

from envsim import InputError
from ippo.models.recurrent import GRU
from tests.learning import small_config, small_trainer

RECURRENT = {"network.gru": 5, "ppo.unroll": 4}


def test_the_cell_is_torchs():
    ours, theirs = GRU(3, 4), torch.nn.GRUCell(3, 4)
    for layer, name in (ours.from_features, "ih"), (ours.from_state, "hh"):
        layer.weights[0], layer.biases[0] = getattr(theirs, f"weight_{name}"), getattr(theirs, f"bias_{name}")
    features, state = torch.randn(6, 3), torch.randn(6, 4)
    torch.testing.assert_close(ours.state_in(ours(features, state)), theirs(features, state))


def test_sequences_replay_the_rollout_and_gradients_stop_at_an_episodes_start():
    trainer = small_trainer(RECURRENT)  # its episodes last 3 steps
    rollout, gru = trainer.collector.collect(), trainer.actor.gru
    rows = trainer.learner.as_rows(rollout.inputs[:-1])
    assert torch.equal(rows[6 + 2], rollout.inputs[4:8, 2])
    torch.testing.assert_close(gru.through_time(rows), rows)

    def steps_that_matter(step):
        inputs = rows[:1].clone().requires_grad_()
        gru.state_in(gru.through_time(inputs))[0, step].sum().backward()
        return inputs.grad[0].flatten(1).any(1).tolist()

    assert steps_that_matter(2) == [True, True, True, False] and steps_that_matter(3) == [False, False, False, True]


@pytest.mark.parametrize("method", [{}, {"learner": "dagger"}, {"base": "gnn"}, {"mix": [{"task": {}}]}])
def test_it_is_trained_and_resumes_exactly(method):
    first, second = (small_trainer(RECURRENT | method) for _ in range(2))
    began = first.actor.gru.from_state.weights[0].clone()
    metrics = first.iterate()
    second.load_state_dict(first.state_dict())
    assert first.iterate() == second.iterate() != metrics
    assert not torch.equal(first.actor.gru.from_state.weights[0], began)


@pytest.mark.parametrize(("changes", "cause"), [({"ppo.unroll": 3}, "must divide"), ({"learner": "maddpg"}, "MADDPG")])
def test_what_cannot_train_it_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        small_config(RECURRENT | changes)
