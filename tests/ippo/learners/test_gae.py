import pytest
import torch

from ippo.learners.gae import advantages


def test_worked_by_hand_across_a_delivery_and_a_time_out():
    # Step 1 delivers, step 3 times out, and the rollout stops after step 4. gamma = lambda = 0.5.
    rewards, values = [1, 2, 3, 4, 5], [10, 20, 30, 40, 50]
    next_values = [20, 999, 40, 6, 8]
    terminated, truncated = (torch.tensor([[step == at] for step in range(5)]) for at in (1, 3))
    errors = [1 + 10 - 10, 2 - 20, 3 + 20 - 30, 4 + 3 - 40, 5 + 4 - 50]
    expected = [errors[0] + errors[1] / 4, errors[1], errors[2] + errors[3] / 4, errors[3], errors[4]]
    columns = (torch.tensor(column, dtype=torch.float32).view(5, 1, 1) for column in (rewards, values, next_values))
    assert advantages(*columns, terminated, truncated, 0.5, 0.5).flatten().tolist() == pytest.approx(expected)


def test_with_lambda_one_it_is_the_discounted_return_less_the_value():
    rewards, values, never = torch.randn(6, 4, 3), torch.randn(7, 4, 3), torch.zeros(6, 4, dtype=torch.bool)
    discounted = sum(0.9**step * rewards[step] for step in range(6)) + 0.9**6 * values[6]
    result = advantages(rewards, values[:-1], values[1:], never, never, 0.9, 1)
    assert torch.allclose(result[0], discounted - values[0], atol=1e-5)
