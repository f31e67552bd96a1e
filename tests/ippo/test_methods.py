"""What holds for every learner and every encoder."""

import itertools

import pytest
import torch

from envsim.compile.compiled import Compiled
from envsim.episodes import play_many
from ippo.encoders import ENCODERS
from ippo.learners import LEARNERS
from ippo.learners.optimiser import loss_gradient
from ippo.policy import NetworkPolicy
from tests.learning import small_config, small_trainer

METHODS = {name: name for name in ("default", "dagger", "maddpg", "vdn", "lstm", "cnn", "deep_sets", "gnn", "dinno")}
METHODS["cloning"] = {"base": "dagger", "learner": "cloning"}

# The payload lies in any direction, so only a policy that reads its sensors gets nearer to it.
APPROACH = {
    "task.max_steps": 8,
    "task.agents": {"count": 2, "x": [-0.05, 0.05], "y": [-0.05, 0.05]},
    "task.payload": {"x": [-0.7, 0.7], "y": [-0.7, 0.7], "size": 0.3},
    "task.reward": {"delivery": 0, "goal_shaping": 0, "package_shaping": 20, "energy": 0},
    "network.hidden": [32, 32],
    "aids.phantoms": 0,
    "ppo": {"iterations": 20, "num_envs": 64, "rollout_steps": 8, "minibatch": 128, "epochs": 3, "learning_rate": 5e-3},
}


def settings_of(method):
    source = METHODS[method]
    return {"base": source} if isinstance(source, str) else source


def test_no_learner_or_encoder_is_left_out_here():
    configs = [small_config(source) for source in METHODS.values()]
    assert {config.learner for config in configs} == set(LEARNERS)
    assert {config.network.encoder for config in configs} == set(ENCODERS)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_it_learns_to_approach_the_payload(method):
    critic = {} if method in ("cloning", "dagger") else {"ppo.gamma": 0.8, "ppo.reward_scale": 0.3}
    trainer = small_trainer(settings_of(method) | APPROACH | critic)
    task = trainer.actor.task

    def metres_closed():
        episodes = play_many(task, NetworkPolicy(trainer.actor), 200, seed=0, compile=False)
        return episodes.reward_sums[:, list(task.reward.weights).index("package_shaping")].mean()

    before = metres_closed()
    for _ in range(APPROACH["ppo"]["iterations"]):
        trainer.iterate()
    assert before < 0.03 and metres_closed() > 0.1  # straight at it is about 0.2 m


@pytest.mark.slow
def test_compiled_and_eager_gradients_agree():
    """All in one build."""
    objectives, arguments = [], []
    for source in METHODS.values():
        trainer = small_trainer(source)
        trainer.iterate()  # which leaves a batch, and weights that have moved since it was collected
        learner = trainer.learner
        with torch.no_grad():
            batch = [column.contiguous() for column in learner.batch()]
        objectives.append(learner.objective)
        arguments.append([learner.optimiser.weights, torch.arange(0, 48, 3), *batch])

    def gradients(*tensors):
        given = iter(tensors)
        each = zip(objectives, arguments, strict=True)
        return [loss_gradient(objective, *itertools.islice(given, len(own)))[0] for objective, own in each]

    compiled, tensors = Compiled("gradients", gradients, True), list(itertools.chain(*arguments))
    for method, ours, eager in zip(METHODS, compiled(*tensors), gradients(*tensors), strict=True):
        assert (ours - eager).norm() < 1e-3 * eager.norm(), method
    assert compiled.is_compiled
