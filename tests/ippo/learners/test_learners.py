import io

import pytest
import torch
from torch.utils._pytree import tree_map

from envsim.episodes import play_many
from envsim.geometry.vec import Vec
from envsim.rng import RNG
from heuristics.pushers.teacher import Teacher
from ippo.data.replay import ReplayBuffer
from ippo.policy import NetworkPolicy
from tests.learning import recorded_steps, small_trainer


def test_the_buffer_keeps_the_latest_rollouts_with_their_rows_together():
    buffer = ReplayBuffer(3)
    for added in range(1, 6):
        tags = 10 * added + torch.arange(2)
        buffer.add(tags, -tags[:, None])
        first, second = buffer.sample(200, RNG(0, "test"))
        assert set(first.tolist()) == {10 * k + row for k in range(max(1, added - 2), added + 1) for row in (0, 1)}
        assert torch.equal(first, -second[:, 0])


@pytest.mark.parametrize(("learner", "teacher_drives"), [("cloning", True), ("dagger", False)])
def test_the_teacher_labels_every_state_and_drives_only_in_cloning(learner, teacher_drives):
    trainer, teacher = small_trainer({"learner": learner, "task": "floor"}), Teacher()
    obs, env, applied = trainer.collector.begin().obs, trainer.groups.envs[0], []
    taught = teacher.act({"state": env.state}, teacher.start(env))[0]
    env.step = lambda actions, step=env.step: applied.append(actions) or step(actions)
    label = trainer.collector.collect(trainer.learner.teaching).actions[0]
    assert torch.allclose(Vec(*label.unbind(-1)).rotate(trainer.actor.features(obs)[1]).stack(-1), taught, atol=1e-5)
    assert torch.allclose(applied[0], taught) == teacher_drives


@pytest.mark.slow
def test_dagger_learns_to_deliver():
    ppo = {"iterations": 40, "num_envs": 64, "rollout_steps": 8, "minibatch": 64, "learning_rate": 5e-3, "epochs": 3}
    settings = {"task.max_steps": 200, "network.hidden": [64, 64], "aids.phantoms": 0, "replay.rollouts": 40}
    trainer = small_trainer({"base": "dagger", "ppo": ppo} | settings)
    for _ in range(40):
        trainer.iterate()
    assert (
        play_many(trainer.actor.task, NetworkPolicy(trainer.actor), 50, 0, compile=False).delivered.float().mean() > 0.6
    )


@pytest.mark.parametrize("preset", ["maddpg", "vdn"])
def test_off_policy_rows_lead_to_the_final_observation_of_a_time_out(preset):
    trainer = small_trainer(preset)
    steps = recorded_steps(trainer)
    *_, following, terminated = trainer.learner.kept(trainer.collector.collect())
    assert torch.equal(following, torch.stack([trainer.actor.features(step.final_obs)[0] for step in steps]))
    assert not terminated.any() and steps[2].truncated.all()


def test_maddpgs_actor_loss_leaves_the_critic_alone():
    objective = small_trainer("maddpg").learner.objective
    _, (value_loss, policy_loss) = objective(
        torch.randn(4, 3, objective.actor.input_size), torch.randn(4, 3, 2), torch.randn(4, 3)
    )
    first_layers = objective.actor.mean.weights[0], objective.critic.value.weights[0]
    reached = [torch.autograd.grad(loss, first_layers, allow_unused=True) for loss in (policy_loss, value_loss)]
    assert [[part is not None for part in gradient] for gradient in reached] == [[True, False], [False, True]]


@pytest.mark.parametrize(
    "source",
    [
        *("state_critic", "centralised", "dinno", "lstm", "maddpg", "vdn"),
        {"base": "maddpg", "network": {"actor": "separate", "history": 2}, "replay.rollouts": 2},
        {"base": "navigator", "mix": [{"task": {}}], "stages": [{"learner": "dagger"}, {"learner": "ppo"}]},
    ],
    ids=str,
)
def test_a_trainer_that_is_saved_and_loaded_at_every_iteration_equals_an_unbroken_one(source):
    unbroken, resumed = small_trainer(source), small_trainer(source)
    for _ in range(4):
        assert resumed.iterate() == unbroken.iterate()
        torch.save(resumed.state_dict(), file := io.BytesIO())
        resumed = small_trainer(source)
        resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert torch.equal(resumed.learner.optimiser.weights, unbroken.learner.optimiser.weights)


def test_a_checkpoint_from_another_kind_of_device_resumes():
    """A GPU's generators keep 16 bytes, and its matmuls may have had another precision."""
    first = small_trainer({"base": "vdn", "ppo.precision": "bf16"})
    first.iterate()
    is_generator = lambda part: isinstance(part, dict) and "generator" in part  # noqa: E731
    as_on_gpu = {"device": "cuda", "generator": torch.arange(16, dtype=torch.uint8)}
    saved = tree_map(lambda part: as_on_gpu if is_generator(part) else part, first.state_dict(), is_leaf=is_generator)
    moved = small_trainer("vdn")
    moved.load_state_dict(saved)
    assert torch.equal(moved.learner.optimiser.weights, first.learner.optimiser.weights)
    assert moved.iterate()["episode/length"] == 3
