import math

import pytest
import torch

from ippo.losses import Batch, log_prob, ppo_loss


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
