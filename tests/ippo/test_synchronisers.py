import pytest
import torch

from ippo.settings import Consensus
from ippo.synchronisers import DiNNO, links
from tests.learning import small_trainer


def test_graphs():
    assert links("line", 4).sum(1).tolist() == [1, 2, 2, 1]
    assert links("ring", 4)[0].tolist() == [0, 1, 0, 1]
    assert links("complete", 4).sum() == 12
    assert links("ring", 1).sum() == 0


def test_the_augmented_lagrangians_slope_worked_by_hand():
    weights = torch.tensor([[0.0], [2], [6]])
    robots = DiNNO(Consensus("line", penalty=0.5, local_steps=2), weights)
    # Duals are 0.5 x [-2, -2, 4], and the midpoints sum to [1, 5, 4].
    assert robots.constrain(torch.ones(3, 1), weights, 0).flatten().tolist() == [1 - 1 - 1, 1 - 1 - 1, 1 + 2 + 2]
    assert robots.constrain(torch.zeros(3, 1), weights + 1, 1).flatten().tolist() == [-1 + 0, -1 + 1, 2 + 3]


@pytest.mark.parametrize("graph", ["line", "ring", "complete"])
def test_robots_agree_on_the_least_squares_solution_that_none_could_find_alone(graph):
    rows, targets = torch.randn(5, 2, 4).double(), torch.randn(5, 2, 1).double()  # 2 equations each, for 4 unknowns
    best = torch.linalg.lstsq(rows.flatten(0, 1), targets.flatten(0, 1)).solution.T.float()
    rows, targets, weights = rows.float(), targets.float(), torch.randn(5, 4)
    robots = DiNNO(Consensus(graph, penalty=0.5, local_steps=5), weights)
    assert robots.metrics(weights)["disagreement"] > 0.5
    for update in range(2500):
        slope = (rows.mT @ (rows @ weights[..., None] - targets))[..., 0]
        weights -= 0.05 * robots.constrain(slope, weights, update)
    assert robots.metrics(weights)["disagreement"] < 1e-4
    assert torch.allclose(weights, best, atol=1e-3)


def test_training_with_dinno_keeps_robots_closer_than_learning_alone():
    together, alone = small_trainer("dinno"), small_trainer("independent")
    for _ in range(4):
        logged, _ = together.iterate()["learning/disagreement"], alone.iterate()
    assert 0 < logged < together.learner.optimiser.robots.metrics(alone.learner.optimiser.weights)["disagreement"] / 2
