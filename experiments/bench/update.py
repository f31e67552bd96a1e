"""How near PPO's update comes to the rate of the processor's matmuls."""

import functools
from collections.abc import Iterator

import torch
from torch.utils.flop_counter import FlopCounterMode

from experiments.bench.figure import Figure
from experiments.bench.timing import calls_per_second
from experiments.config import load_config
from experiments.training import make_trainer
from ippo.learners.optimiser import loss_gradient

SIDES = {"cpu": 2048, "cuda": 8192}  # of the square matrices that give the processor's rate


def figures(device: torch.device) -> Iterator[Figure]:
    side = SIDES[device.type]
    for preset in "default", "table1":
        trainer = make_trainer(load_config(preset, {"device": str(device)}))
        trainer.iterate()
        learner, optimiser = trainer.learner, trainer.learner.optimiser
        batch, rows = learner.batch(), torch.randperm(learner.setup.rows, device=device)[: learner.setup.minibatch]
        with FlopCounterMode(display=False) as counter:
            loss_gradient(learner.objective, optimiser.weights, rows, *batch)
        square = torch.randn(side, side).to(batch[0])
        update, matmul = functools.partial(optimiser.step, batch, rows, 0.0), functools.partial(square.mm, square)
        rates = calls_per_second({"update": update, "matmul": matmul})
        ours, best = counter.get_total_flops() * rates["update"], 2 * side**3 * rates["matmul"]
        yield Figure(f"one update of {preset}, Adam included", ours / 1e9, "GFLOP/s", "a large matmul", best / 1e9)
