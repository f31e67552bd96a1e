import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ippo.encoders import cnn
from ippo.models.bodies import BODY_INPUTS
from tests.learning import random_actor, small_trainer

PRESETS = "lstm", "cnn", "deep_sets", "gnn"


def observations(seed, agents=3, present=3):
    """Own fields [agents, 6], and bodies [agents, 5, 6] of which the first `present` are there."""
    generator = torch.Generator().manual_seed(seed)
    own, bodies = torch.rand(agents, 6, generator=generator), torch.rand(agents, 5, 6, generator=generator) - 0.5
    bodies[..., 5] = torch.randint(1, 4, (agents, 5), generator=generator)
    bodies[:, present:] = 0
    return own, bodies


def act(actor, own, bodies):
    return actor(torch.cat([own, bodies.flatten(-2)], -1))


@pytest.mark.parametrize("preset", PRESETS)
@given(seed=st.integers(0, 1000), order=st.permutations(range(5)), present=st.integers(0, 5))
def test_the_order_of_bodies_does_not_matter(preset, seed, order, present):
    actor, (own, bodies) = random_actor(preset), observations(seed, present=present)
    assert torch.allclose(act(actor, own, bodies), act(actor, own, bodies[:, order]), atol=1e-5)


@pytest.mark.parametrize("preset", PRESETS)
def test_padding_does_not_matter_and_bodies_do(preset):
    actor, wider = random_actor(preset), random_actor({"base": preset, "task.observation.neighbours": 9})
    wider.load_state_dict(actor.state_dict())
    own, bodies = observations(0)
    junk = torch.cat([bodies, torch.rand(3, 4, 6) * torch.tensor([1, 1, 1, 1, 1, 0])], 1)
    assert torch.allclose(act(actor, own, bodies), act(wider, own, junk), atol=1e-5)
    assert not torch.allclose(act(actor, own, bodies), act(actor, *observations(0, present=2)), atol=1e-4)


def test_the_lstm_is_torchs_over_the_bodies_from_far_to_near():
    actor, (own, bodies) = random_actor("lstm"), observations(1, agents=1)
    inputs = actor.features(torch.cat([own, bodies.flatten(-2)], -1))[0][:, : 5 * BODY_INPUTS].view(1, 5, -1)
    assert inputs[0, :, :2].norm(dim=-1)[2:].diff().max() < 0 and not inputs[0, :2].any()
    encoder, theirs = actor.mean.encoder, torch.nn.LSTM(BODY_INPUTS, 32, batch_first=True).requires_grad_(False)
    theirs.weight_ih_l0[:], theirs.weight_hh_l0[:] = encoder.gates.weights[0].split([BODY_INPUTS, 32], 1)
    theirs.bias_hh_l0[:], theirs.bias_ih_l0[:] = 0, torch.tensor([0.0, 1, 0, 0]).repeat_interleave(32)
    assert torch.allclose(encoder.encode(inputs), theirs(inputs[:, 2:])[0][:, -1], atol=1e-6)


def test_the_cnn_convolves_as_torch_does():
    kernel, image = random_actor("cnn").mean.encoder.first, torch.randn(2, 8, 8, 5)
    weight = kernel.weights[0].view(-1, 2, 2, 5).permute(0, 3, 1, 2)
    expected = torch.nn.functional.conv2d(image.permute(0, 3, 1, 2), weight, stride=2).permute(0, 2, 3, 1)
    assert torch.allclose(cnn._convolved(kernel, image), expected, atol=1e-5)


def test_a_body_is_spread_over_the_nearest_cells():
    body = torch.tensor([[2.0, 0, 0, 0, 0, 0, 0, 1, 0, 0]])  # a payload at the right edge, halfway up
    payload = cnn.grid(body)[..., 2]
    assert payload[3:5, 7].tolist() == [0.5, 0.5] and payload.sum() == 1


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_nothing_arrives_from_beyond_the_hops(hops):
    actor = random_actor({"base": "gnn", "network": {"hops": hops, "message_range": 0.5}})
    own, bodies = observations(2, agents=6)
    own[:, 2], own[:, 3] = 0.4 * torch.arange(6), 0  # a chain, in which each hears only the next
    changed = own.clone()
    changed[0, 4:] += 1
    moved = (act(actor, own, bodies) - act(actor, changed, bodies)).abs().amax(-1) > 0
    assert moved.tolist() == [agent <= hops for agent in range(6)]


def test_the_order_of_agents_does_not_matter_to_a_gnn():
    actor, (own, bodies), order = random_actor("gnn"), observations(3, agents=5), [3, 0, 4, 2, 1]
    assert torch.allclose(act(actor, own, bodies)[order], act(actor, own[order], bodies[order]), atol=1e-5)


@pytest.mark.parametrize("settings", [{"network.critic": "state"}, {"network.history": 2, "network.critic": "state"}])
def test_a_gnn_critic_finds_the_poses_whatever_follows_them(settings):
    trainer = small_trainer({"base": "gnn", "network.message_range": 0.5} | settings)
    encoder, newest = trainer.learner.objective.critic.value.encoder, trainer.actor.features.size
    inputs = torch.rand(trainer.collector.blank_inputs.shape[1:], generator=torch.Generator().manual_seed(0)) * 0.1
    for gap, hears in (0.1, True), (5, False):
        inputs[:, newest - 4] = gap * torch.arange(len(inputs))
        louder = inputs.clone()
        louder[1:, newest - 5] += 3
        assert torch.equal(encoder(inputs)[0], encoder(louder)[0]) != hears
