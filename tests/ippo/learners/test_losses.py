import math

import pytest
import torch

from ippo.learners.losses import Batch, imitation_loss, log_prob, maddpg_loss, ppo_loss, td_target, vdn_loss


@pytest.mark.parametrize("size", [1, 1000])  # the second saturates every action
def test_log_probabilities_agree_with_torch(size):
    actions, mean, log_std = size * torch.randn(5, 3, 2), torch.randn(5, 3, 2), torch.tensor([-1.0, 0.5])
    expected = torch.distributions.Normal(mean, log_std.exp()).log_prob(actions).sum(-1)
    assert torch.allclose(log_prob(actions, mean, log_std), expected)


def test_loss_worked_by_hand():
    ratios, zero = torch.tensor([[1.5, 0.5, 1.5, 1.1]]), torch.zeros(1, 4, 2)
    advantages, returns = torch.tensor([[1.0, 1, -1, 2]]), torch.tensor([[1.0, 2, 3, 4]])
    batch = Batch(zero, zero, -math.log(2 * math.pi) - ratios.log(), advantages, returns)
    loss, measured = ppo_loss(batch, zero, torch.zeros(2), torch.ones(1, 4), 0.2, 0.5, 0.1)
    policy, value, entropy = -(1.2 + 0.5 - 1.5 + 2.2) / 4, (0 + 1 + 4 + 9) / 4, 2.837877
    kl = (0.6 - math.log(1.5 * 0.5 * 1.5 * 1.1)) / 4
    assert [figure.item() for figure in measured] == pytest.approx([policy, value, entropy, kl, 0.75], rel=1e-5)
    assert loss.item() == pytest.approx(policy + 0.5 * value - 0.1 * entropy, rel=1e-5)


def test_a_joint_action_has_the_product_of_the_ratios():
    ratios, zero = torch.tensor([[1.1, 1.05], [1.1, 1.15]]), torch.zeros(2, 2, 2)
    batch = Batch(zero, zero, -math.log(2 * math.pi) - ratios.log(), torch.ones(2, 2), torch.zeros(2, 2))
    _, measured = ppo_loss(batch, zero, torch.zeros(2), torch.zeros(2, 2), 0.2, 0, 0, joint=True)
    assert measured.policy_loss.item() == pytest.approx(-(1.155 + 1.2) / 2)


def test_imitation_worked_by_hand():
    actions, taught = torch.tensor([[0.6, 0.0], [1, 0]]), torch.tensor([[0.0, 0.8], [1, 0]])
    assert imitation_loss(actions, taught).item() == pytest.approx((math.sqrt(1.01) + 0.1) / 2)


def test_a_delivery_ends_the_one_step_target():
    rewards, following = torch.tensor([[1.0, 2], [3, 4]]), torch.tensor([[10.0, 20], [30, 40]])
    assert td_target(rewards, following, torch.tensor([False, True]), 0.5).tolist() == [[6, 12], [3, 4]]


def test_maddpg_worked_by_hand():
    values, targets, own_values = torch.tensor([[1.0, 2]]), torch.tensor([[2.0, 5]]), torch.tensor([[3.0, 4]])
    losses = maddpg_loss(values, targets, own_values, torch.tensor([[[0.5, -3], [1, 0]]]))
    assert [loss.item() for loss in losses] == pytest.approx([(1 + 9) / 2, 4 / 4 - 3.5])


def test_vdn_worked_by_hand():
    values = torch.tensor([[[1.0, 2, 3], [10, 20, 30]], [[4, 5, 6], [40, 50, 60]]])
    loss = vdn_loss(values, torch.tensor([[2, 0], [1, 1]]), torch.tensor([10.0, 56]))
    assert loss.item() == pytest.approx((3**2 + 1**2) / 2)


def test_the_entropy_bonus_does_not_widen_actions_far_beyond_their_limit():
    zero, log_std = torch.zeros(1, 1), torch.tensor([0.5, 2.0]).log().requires_grad_()
    batch = Batch(zero[..., None], torch.zeros(1, 1, 2), zero, zero, zero)
    ppo_loss(batch, batch.actions, log_std, zero, 0.2, 0.5, 0.1)[0].backward()
    assert log_std.grad.tolist() == pytest.approx([-0.1, 0])
