import copy
import dataclasses

import pytest
import torch

from envsim import load_task
from envsim.episodes import play_many
from experiments.bench import vmas_peer
from ippo.losses import Batch, log_prob, ppo_loss
from ippo.policy import NetworkPolicy
from ippo.settings import PPO, Aids, Network
from ippo.trainer import DivergedError, Trainer

SMALL = PPO(iterations=4, num_envs=6, rollout_steps=8, minibatch=16, precision="fp32")


def small_trainer(ppo=SMALL, task="paper", network=Network(hidden=(16,)), **changes):  # noqa: B008
    return Trainer(load_task(task, {"max_steps": 3, **changes}), network, ppo, Aids(phantoms=2), compile=False)


@pytest.fixture(scope="module")
def trained():
    """The default recipe, compiled, on under half of its budget."""
    trainer = Trainer(load_task("paper"), Network(), PPO(iterations=70), Aids())
    before = play_many(trainer.env.task, NetworkPolicy(trainer.model.actor), 100, seed=0)
    for _ in range(70):
        trainer.iterate()
    return trainer, before.delivered.float().mean()


def test_training_raises_delivery(trained):
    trainer, before = trained
    after = play_many(trainer.env.task, NetworkPolicy(trainer.model.actor), 200, seed=0).delivered.float().mean()
    assert before < 0.05
    assert after > 0.8


def test_the_policy_also_delivers_inside_vmas(trained):
    assert vmas_peer.deliver(trained[0].model.actor, 48)[0] > 0.7


def test_the_compiled_networks_agree_with_eager(trained):
    trainer, _ = trained
    rollout, obs = trainer.collector.collect(trainer.env.observe())
    batch, _ = trainer.learner.prepare(rollout)
    weights, rows, *_ = trainer.learner.example_arguments(rollout.inputs.dtype)
    _, noise, *actor = trainer.collector.example_arguments()
    for function, arguments in [
        (trainer.learner.gradient, (weights, rows, *batch)),
        (trainer.collector.explore, (obs, noise, *actor)),
    ]:
        assert function.is_compiled
        for compiled, eager in zip(function(*arguments), function._run_eagerly(arguments), strict=True):
            assert (compiled - eager).float().norm() < 0.05 * eager.float().norm()  # bf16 rounds differently


def test_rows_stay_aligned_and_time_outs_bootstrap_from_their_final_observation():
    trainer = small_trainer(dataclasses.replace(SMALL, gae_lambda=0))
    steps, step = [], trainer.env.step
    trainer.env.step = lambda actions: steps.append(step(actions)) or steps[-1]
    first = trainer.env.reset()
    batch, _ = trainer.learner.prepare(trainer.collector.collect(first)[0])

    actor, critic = trainer.model.actor, trainer.model.critic
    seen = torch.cat([first, *(each.obs for each in steps[:-1])])
    final, rewards = (torch.cat([getattr(each, name) for each in steps]) for name in ("final_obs", "reward"))
    assert sum(each.truncated.sum() for each in steps) == 12
    assert torch.equal(batch.inputs, actor.features(seen)[0])
    assert torch.allclose(batch.log_probs, log_prob(batch.actions, actor.mean(batch.inputs), actor.log_std), atol=1e-5)
    assert torch.allclose(batch.returns, 0.03 * rewards + 0.99 * critic(actor.features(final)[0]), atol=1e-5)


def test_an_update_is_what_torchs_own_adam_and_clipping_give():
    ppo = dataclasses.replace(SMALL, minibatch=48, epochs=3, max_grad_norm=0.1, anneal=False)
    trainer = small_trainer(ppo, network=Network(hidden=(16, 8), activation="tanh", critic="central"))
    rollout, _ = trainer.collector.collect(trainer.env.reset())
    batch: Batch = trainer.learner.prepare(rollout)[0]
    twin = copy.deepcopy(trainer.model)
    adam = torch.optim.Adam(twin.parameters(), ppo.learning_rate, eps=1e-6)
    for _ in range(3):
        adam.zero_grad()
        ppo_loss(batch, *twin(batch.inputs), ppo.clip, ppo.value_coefficient, ppo.entropy_coefficient)[0].backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.1)
        adam.step()
    trainer.learner.update(rollout, 0)
    for ours, theirs in zip(trainer.model.parameters(), twin.parameters(), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-5)


def test_evaluating_or_using_the_global_generator_does_not_change_training():
    quiet, disturbed = small_trainer(), small_trainer()
    for _ in range(3):
        expected = quiet.iterate()
        play_many(disturbed.env.task, NetworkPolicy(disturbed.model.actor, sample_seed=1), 4, seed=0, compile=False)
        torch.rand(5)
        assert disturbed.iterate() == expected


def test_one_agent_in_one_env_trains():
    trainer = small_trainer(PPO(num_envs=1, rollout_steps=5, minibatch=2), **{"agents.count": 1})
    assert trainer.iterate()["episode/length"] == 3


def test_a_non_finite_update_stops_the_run():
    trainer = small_trainer()
    trainer.model.critic.value.biases[0].data[0] = torch.nan
    with pytest.raises(DivergedError):
        trainer.iterate()


def test_friction_rises_over_the_ramp():
    trainer, scales = small_trainer(dataclasses.replace(SMALL, iterations=10), "floor"), []
    trainer.env.set_friction_scale = scales.append
    for _ in range(10):
        trainer.iterate()
    assert scales == pytest.approx([0, 0, 0, 0.25, 0.5, 0.75, 1, 1, 1, 1])
