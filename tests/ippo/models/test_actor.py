import math

import pytest
import torch

from envsim import InputError, load_task, make_env
from ippo.models import scans
from ippo.models.features import Features
from ippo.policy import NetworkPolicy
from ippo.settings import Network
from tests.learning import random_actor, small_trainer
from tests.scenes import scene


def observations():
    return scene("floor", [(-0.3, 0.1), (-0.26, 0.16), (0.4, -0.8)], angle=0.2).observe()


def test_an_agents_action_depends_on_its_own_observation_alone():
    actor, obs = random_actor(), observations()
    assert torch.allclose(actor(obs)[0, 1], actor(obs[0, 1]), atol=1e-5)
    assert actor(obs, torch.full((2,), 50.0)).abs().max() == 1


SEGMENTS = {"scan_detail": True, "scan_segments": True}
SUMMARIES = [{}, {"scan_flatness": True}, {"scan_detail": True}, SEGMENTS, {"scan_summary": False}]


@pytest.mark.parametrize("summary", SUMMARIES, ids=str)
@pytest.mark.parametrize(("reading", "meaning"), [(math.inf, 2), (math.nan, 2), (-math.inf, 0)])
def test_a_ray_of_inf_or_nan_is_no_hit_and_one_of_minus_inf_is_touching(summary, reading, meaning):
    actor, obs = random_actor({"network": summary}), observations()
    rays = torch.cat([torch.zeros(6), torch.arange(72) % 3]) == 1
    assert torch.equal(actor(obs.masked_fill(rays, reading)), actor(obs.masked_fill(rays, meaning)))
    assert not torch.equal(actor(obs.masked_fill(rays, reading)), actor(obs.masked_fill(rays, 2 - meaning)))
    assert actor(torch.cat([obs[..., :6], torch.full((1, 3, 72), reading)], -1)).isfinite().all()


@pytest.mark.parametrize("summary", [{}, {"scan_flatness": True}, {"scan_summary": False}], ids=str)
def test_the_goal_frame_hides_a_turn_of_the_whole_scene(summary):
    features, obs, turn = Features(load_task("floor"), Network(**summary)), observations(), math.radians(5 * 29)
    rotation = torch.tensor([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    turned = torch.cat([(obs[..., :6].unflatten(-1, (3, 2)) @ rotation).flatten(-2), obs[..., 6:].roll(29, -1)], -1)
    (inputs, axis), (turned_inputs, turned_axis) = features(obs), features(turned)
    assert torch.allclose(inputs[..., :-2], turned_inputs[..., :-2], atol=1e-4)  # all but the frame itself
    assert torch.allclose(axis.stack(-1) @ rotation, turned_axis.stack(-1), atol=1e-5)


@pytest.mark.parametrize("summary", SUMMARIES, ids=str)
@pytest.mark.parametrize("absolute_pose", [False, True])
def test_only_an_actor_with_its_absolute_pose_notices_another_origin_or_other_axes(summary, absolute_pose):
    actor, obs = random_actor({"network": summary | {"absolute_pose": absolute_pose}}), observations()
    moved = torch.cat([obs[..., :4] + torch.tensor([7.0, -3, 7, -3]), obs[..., 4:]], -1)
    left = torch.tensor([[0.0, 1], [-1, 0]])
    turned = torch.cat([(obs[..., :6].unflatten(-1, (3, 2)) @ left).flatten(-2), obs[..., 6:].roll(18, -1)], -1)
    assert torch.allclose(actor(moved), actor(obs), atol=1e-4) != absolute_pose
    assert torch.allclose(actor(turned), actor(obs) @ left, atol=1e-4) != absolute_pose


def test_the_flatness_summary_tells_the_payloads_face_from_a_teammate():
    obs = scene("paper", [(-0.15, 0), (-0.15, 0.05)]).observe()
    closeness = Features(load_task("paper"), Network(goal_frame=False, scan_flatness=True))(obs)[0][0, 0, 6:78]
    assert closeness[0] == pytest.approx(math.exp(-0.075 / 0.3))
    assert (closeness[15:22] < 0).all()


@pytest.mark.parametrize(("critic", "depends"), [("local", False), ("central", True)])
def test_only_a_central_critic_sees_teammates(critic, depends):
    made = small_trainer({"network.critic": critic}).learner.objective
    inputs = torch.randn(2, 3, made.actor.features.size)
    changed = inputs.clone()
    changed[0, 2] += 1
    moved = (made.critic(inputs) - made.critic(changed)).abs() > 1e-6
    assert moved.tolist() == [[depends, depends, True], [False] * 3]


def test_observations_of_the_wrong_width_are_refused():
    with pytest.raises(InputError, match="reads 78 numbers"):
        random_actor()(torch.zeros(3, 76))


def test_separate_actors_have_weights_of_their_own_which_repeat_over_a_larger_team():
    actor, obs = random_actor("independent"), observations()[0, 0]
    actor.mean.biases[-1][1] += 0.5
    actions = actor(obs.expand(5, 78))
    assert [torch.allclose(actions[0], action, atol=1e-5) for action in actions] == [True, False, True, True, False]


@pytest.mark.parametrize(("preset", "depends"), [("default", False), ("independent", False), ("centralised", True)])
def test_only_a_central_controller_reads_teammates(preset, depends):
    actor, obs = random_actor(preset), observations()
    changed = obs.clone()
    changed[0, 2, 4:6] += 0.3
    assert ((actor(obs) - actor(changed)).abs().amax(-1) > 1e-5).tolist() == [[depends, depends, True]]


def test_a_central_controller_says_why_it_cannot_drive_another_team():
    actor = random_actor("centralised")
    with pytest.raises(InputError, match="one controller for exactly 3"):
        NetworkPolicy(actor).check(load_task("paper", {"agents.count": 4}))
    with pytest.raises(InputError, match="whole team"):
        actor(torch.zeros(4, 78))


def test_a_discrete_actor_takes_the_force_of_highest_value():
    actor = random_actor({"base": "vdn", "task": "floor", "network": {"goal_frame": False, "forces": 4}})
    assert actor.choose(torch.eye(5)).flatten().tolist() == pytest.approx([0, 0, 1, 0, 0, 1, -1, 0, 0, -1], abs=1e-6)
    assert actor.choose(torch.eye(5)[1], noise=torch.tensor([-0.9, 0.8])).tolist() == pytest.approx([0, 1], abs=1e-6)


def test_memory_holds_the_last_observations_and_no_older_ones():
    actor, obs = random_actor({"network.history": 3}), make_env("paper", 5, compile=False).reset()

    def last_action(*seen):
        memory = None
        for index in seen:
            action, memory = actor.step(obs[index], memory)
        return action

    assert torch.equal(last_action(0, 1, 2, 3), last_action(4, 1, 2, 3))
    assert not torch.allclose(last_action(0, 1, 2, 3), last_action(0, 4, 2, 3), atol=1e-3)
    with pytest.raises(InputError, match="memory"):
        actor(obs)


@pytest.mark.parametrize(("shape", "smooth"), [("square", 1), ("disc", 0.5)])
def test_the_detailed_summary_tells_flat_and_round_payloads_from_a_teammate(shape, smooth):
    ranges = scene("floor", [(-0.25, 0), (-0.25, 0.05)], changes={"payload.shape": shape}).observe()[0, 0, 6:]
    faces = scans.detailed_summary(ranges, None, 2.0)[72:144]
    assert faces[0] == pytest.approx(smooth * (0.3 + math.exp(-0.1 / 0.15)), abs=1e-4)
    assert not faces[15:22].any()
    lost = ranges.clone()
    lost[0] = 2.0
    assert scans.detailed_summary(lost, None, 2.0)[0] == pytest.approx(math.exp(-0.1 / 0.15), abs=0.01)
