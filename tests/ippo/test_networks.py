import math

import pytest
import torch

from envsim import InputError, load_task
from ippo.features import Features
from ippo.networks import ActorCritic
from ippo.settings import Network
from tests.scenes import scene


def model(task="paper", **network):
    made = ActorCritic(load_task(task), Network(**network), torch.Generator().manual_seed(0))
    made.actor.mean.weights[-1].data *= 100
    return made.requires_grad_(False)


def observations():
    return scene("floor", [(-0.3, 0.1), (-0.26, 0.16), (0.4, -0.8)], angle=0.2).observe()


def test_an_agents_action_depends_on_its_own_observation_alone():
    actor, obs = model().actor, observations()
    assert torch.allclose(actor(obs)[0, 1], actor(obs[0, 1]), atol=1e-5)
    assert actor(obs, torch.full((2,), 50.0)).abs().max() == 1


def test_the_goal_frame_hides_a_turn_of_the_whole_scene():
    features, obs, turn = Features(load_task("floor"), Network()), observations(), math.radians(5 * 29)
    rotation = torch.tensor([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    turned = torch.cat([(obs[..., :6].unflatten(-1, (3, 2)) @ rotation).flatten(-2), obs[..., 6:].roll(29, -1)], -1)
    (inputs, axis), (turned_inputs, turned_axis) = features(obs), features(turned)
    assert torch.allclose(inputs[..., :-2], turned_inputs[..., :-2], atol=1e-4)  # all but the frame itself
    assert torch.allclose(axis.stack(-1) @ rotation, turned_axis.stack(-1), atol=1e-5)


def test_the_scan_summary_tells_the_payloads_face_from_a_teammate():
    obs = scene("paper", [(-0.15, 0), (-0.15, 0.05)]).observe()
    closeness = Features(load_task("paper"), Network(goal_frame=False))(obs)[0][0, 0, 6:78]
    assert closeness[0] == pytest.approx(math.exp(-0.075 / 0.3))
    assert (closeness[15:22] < 0).all()


@pytest.mark.parametrize(("critic", "depends"), [("local", False), ("central", True)])
def test_only_a_central_critic_sees_teammates(critic, depends):
    made = model(critic=critic)
    inputs = torch.randn(2, 3, made.actor.features.size)
    changed = inputs.clone()
    changed[0, 2] += 1
    moved = (made.critic(inputs) - made.critic(changed)).abs() > 1e-6
    assert moved.tolist() == [[depends, depends, True], [False] * 3]


def test_observations_of_the_wrong_width_are_refused():
    with pytest.raises(InputError, match="reads 78 numbers"):
        model().actor(torch.zeros(3, 76))
