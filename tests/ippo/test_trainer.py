import copy
import sys

import pytest
import torch

from envsim import Env, InputError
from envsim.episodes import play_many
from experiments.bench import vmas_peer
from experiments.config import load_config
from experiments.runs import Run
from experiments.training import make_trainer, train
from ippo.learners.losses import log_prob, ppo_loss
from ippo.models.privileged import privileged_observation
from ippo.policy import NetworkPolicy
from ippo.trainer import DivergedError
from tests.learning import recorded_steps, small_config, small_trainer
from tests.scenes import drive


@pytest.fixture(scope="module")
def trained():
    """The default recipe, compiled."""
    trainer = make_trainer(config := load_config("default"))
    before = play_many(trainer.actor.task, NetworkPolicy(trainer.actor), 100, seed=0)
    for _ in range(config.ppo.iterations):
        trainer.iterate()
    return trainer, before.delivered.float().mean()


def prepared(trainer):
    with torch.no_grad():
        trainer.learner.absorb(rollout := trainer.collector.collect(), 0)
    return rollout, trainer.learner.batch()


@pytest.mark.slow
def test_training_raises_delivery(trained):
    trainer, before = trained
    after = play_many(trainer.actor.task, NetworkPolicy(trainer.actor), 200, seed=0).delivered.float().mean()
    assert before < 0.05
    assert after > 0.8


@pytest.mark.slow
def test_the_policy_also_delivers_inside_vmas(trained):
    assert vmas_peer.deliver(trained[0].actor, 48)[0] > 0.7


@pytest.mark.slow
def test_the_compiled_networks_agree_with_eager(trained):
    trainer, _ = trained
    _, batch = prepared(trainer)
    weights, rows, *_ = trainer.learner.example_arguments(trainer.collector.blank_inputs)
    gradient, explore = trainer.learner.optimiser.gradient, trainer.collector.explorer.compiled
    assert gradient.is_compiled and explore.is_compiled

    # A trained policy's gradient is small beside bf16's rounding, so both are measured against fp32.
    exact = gradient._run_eagerly((weights, rows, *(column.float() for column in batch)))
    both = gradient(weights, rows, *batch), gradient._run_eagerly((weights, rows, *batch))
    for compiled, eager, truth in zip(*both, exact, strict=True):
        assert (compiled - truth).norm() < 2 * (eager - truth).norm() + 0.01 * truth.norm()

    arguments = trainer.collector.begin().obs.permute(1, 2, 0), *trainer.collector.example_arguments()[1:]
    for compiled, eager in zip(explore(*arguments), explore._run_eagerly(arguments), strict=True):
        assert (compiled - eager).float().norm() < 0.05 * eager.float().norm()


@pytest.mark.parametrize("sharing", [0, 1])
def test_rows_stay_aligned_and_time_outs_bootstrap_from_their_final_observation(sharing):
    trainer = small_trainer({"ppo.gae_lambda": 0, "ppo.reward_sharing": sharing})
    env, states = trainer.groups.envs[0], []
    steps, first = recorded_steps(trainer), trainer.collector.begin().obs
    env.step = lambda actions, step=env.step: states.append(env.state) or step(actions)
    _, batch = prepared(trainer)

    actor, critic = trainer.actor, trainer.learner.objective.critic
    seen = [first, *(each.obs for each in steps[:-1])]
    final, rewards = (torch.cat([getattr(each, name) for each in steps]) for name in ("final_obs", "reward"))
    rewards = rewards.mean(1, keepdim=True) if sharing else rewards
    assert sum(each.truncated.sum() for each in steps) == 12
    own, privileged = batch.inputs.tensor_split([actor.input_size], -1)
    assert torch.equal(own, torch.cat([actor.features(obs)[0] for obs in seen]))
    assert torch.allclose(privileged, torch.cat([privileged_observation([state])[0] for state in states]), atol=1e-6)
    assert torch.allclose(batch.log_probs, log_prob(batch.actions, actor.mean(own), actor.log_std), atol=1e-5)
    ppo = trainer.learner.settings
    final_states = torch.cat([privileged_observation([each.final_state])[0] for each in steps])
    expected = ppo.reward_scale * rewards + ppo.gamma * critic(torch.cat([actor.features(final)[0], final_states], -1))
    assert torch.allclose(batch.returns, expected, atol=1e-5)


def test_an_update_is_what_torchs_own_adam_and_clipping_give():
    ppo = {"minibatch": 48, "epochs": 3, "max_grad_norm": 0.1, "anneal": False, "learning_rate": 2e-3}
    ppo |= {"clip": 0.2, "value_coefficient": 0.5, "entropy_coefficient": 0.01}
    trainer = small_trainer({"ppo": ppo, "network": {"hidden": [16, 8], "activation": "tanh", "critic": "central"}})
    rollout, batch = prepared(trainer)
    twin = copy.deepcopy(trainer.learner.objective)
    adam = torch.optim.Adam(twin.parameters(), 2e-3, eps=1e-6)
    for _ in range(3):
        adam.zero_grad()
        outputs = twin.actor.mean(batch.inputs), twin.actor.log_std, twin.critic(batch.inputs)
        ppo_loss(batch, *outputs, 0.2, 0.5, 0.01)[0].backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.1)
        adam.step()
    trainer.learner.update(rollout, 0)
    for ours, theirs in zip(trainer.learner.objective.parameters(), twin.parameters(), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-5)


def test_an_independent_learner_learns_nothing_from_a_teammates_experience():
    plain, disturbed = small_trainer("independent"), small_trainer("independent")
    plain.learner.update(plain.collector.collect(), 0)
    rollout = disturbed.collector.collect()
    rollout.rewards[..., 2] += 100 * torch.randn(8, 6)
    disturbed.learner.update(rollout, 0)
    ours, theirs = plain.learner.optimiser.weights, disturbed.learner.optimiser.weights
    assert [torch.equal(a, b) for a, b in zip(ours, theirs, strict=True)] == [True, True, False]


def test_the_true_state_reaches_the_critic_and_not_the_actor():
    trainer = small_trainer("state_critic")
    _, batch = prepared(trainer)
    inputs = batch.inputs.clone()
    inputs[..., trainer.actor.input_size :] += 1
    before, after = (trainer.learner.objective(each, *batch[1:])[1] for each in (batch.inputs, inputs))
    assert before.policy_loss == after.policy_loss and before.value_loss != after.value_loss


@pytest.mark.parametrize(
    ("settings", "critic"),
    [
        ({}, "state"),
        ({"base": "gnn"}, "state"),
        ({"base": "independent"}, "local"),
        ({"base": "maddpg"}, "local"),
        ({"mix": [{"task": {"agents.count": 2}}]}, "local"),
        ({"task.agents.count": 11}, "local"),
        ({"base": "ippo"}, "local"),
    ],
)
def test_the_critic_sees_the_true_state_wherever_it_can(settings, critic):
    assert small_config(settings).critic == critic


def test_memory_is_cleared_when_an_episode_ends():
    trainer = small_trainer({"network.history": 2, "network.critic": "local"})
    newest, remembered = trainer.collector.collect().inputs.chunk(2, -1)
    for step in range(9):
        assert torch.equal(remembered[step], newest[step - 1] * (step % 3 > 0))


def test_a_mix_pays_for_each_agent_once():
    mix = [{"task": {"agents.count": 2}}, {"task": {"agents.count": 12, "max_steps": 5}, "share": 2}]
    trainer = small_trainer({"mix": mix, "ppo.num_envs": 12})
    assert [(env.num_envs, env.num_agents) for env in trainer.groups.envs] == [(6, 2), (2, 12)]
    rollout = trainer.collector.collect()
    assert rollout.truncated[2].tolist() == [True] * 12 + [False] * 24
    assert rollout.truncated[4].tolist() == [False] * 12 + [True] * 24
    metrics = trainer.iterate()
    assert (metrics["group_1/length"], metrics["group_2/length"], metrics["episode/count"]) == (3, 5, 3 * 6 + 2 * 2)


def test_stages_hand_the_actor_on_and_the_critic_warms_up_first():
    stages = [{"learner": "cloning"}, {"learner": "dagger"}, {"learner": "ppo", "share": 2}]
    trainer, learners, moved = small_trainer({"stages": stages, "ppo.critic_warmup": 0.5}), [], []
    for _ in range(4):
        before = trainer.actor.mean.weights[0].clone()
        trainer.iterate()
        learners.append(type(trainer.learner).__name__)
        moved.append(not torch.equal(before, trainer.actor.mean.weights[0]))
    assert learners == ["Cloning", "DAgger", "PPOLearner", "PPOLearner"]
    assert moved == [True, True, False, True]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"learner": "vdn"}, "needs network.forces"),
        ({"network.forces": 8}, "needs network.forces"),
        ({"network.encoder": "lstm"}, "observation.kind neighbours"),
        ({"consensus.graph": "ring"}, "network.actor separate"),
        ({"base": "mappo", "mix": [{"task": {}}]}, "local critic"),
        ({"mix": [{"task": {}}, {"task": {"agents.cuont": 2}}]}, "env group 2 of the mix: agents: unknown key"),
        ({"mix": [{"task": {"lidar.rays": 36}}]}, r"ranges \(36\)"),
        ({"learner": "dagger", "task": {"base": "floor", "goal.heading": 0}}, "heading"),
        ({"base": "vdn", "replay.rollouts": 10_000, "task.agents.count": 200}, "replay.rollouts"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        small_trainer(changes)


def test_evaluating_or_using_the_global_generator_does_not_change_training():
    quiet, disturbed = small_trainer(), small_trainer()
    for _ in range(3):
        expected = quiet.iterate()
        play_many(disturbed.actor.task, NetworkPolicy(disturbed.actor, sample_seed=1), 4, seed=0, compile=False)
        torch.rand(5)
        assert disturbed.iterate() == expected


def test_one_agent_in_one_env_trains():
    trainer = small_trainer({"ppo": {"num_envs": 1, "rollout_steps": 5, "minibatch": 2}, "task.agents.count": 1})
    assert trainer.iterate()["episode/length"] == 3


def test_a_non_finite_update_stops_the_run():
    trainer = small_trainer()
    trainer.learner.objective.critic.value.biases[0].data[0] = torch.nan
    with pytest.raises(DivergedError):
        trainer.iterate()


def test_evaluation_has_no_phantoms_no_ramp_and_no_training_noise(tmp_path, monkeypatch):
    aids = {"phantoms": 8, "lidar_noise": 0.05, "lidar_dropout": 0.2, "share": 1, "friction_ramp": [1, 1]}
    config, resets, reset = small_config({"base": "floor", "aids": aids, "ppo.iterations": 1}), [], Env.reset
    monkeypatch.setattr(Env, "reset", lambda env, *given: resets.append(env) or reset(env, *given))
    train(config, Run(tmp_path / "run"))

    def aids_of(env):
        env = env.branch([0] * 4)
        env.reset()
        env.set_state(payload_pos=0, payload_vel=(0.03, 0), steps=0)  # the floor stops that within a step
        state = drive(env, (0, 0), 1).final_state
        found = (
            state.phantoms.follows.numel(),
            state.lidar_noise.any(),
            state.lidar_dropout.any(),
            state.payload_vel.any(),
        )
        return [bool(each) for each in found]

    training, *evaluations = resets
    assert aids_of(training) == [True] * 4
    assert evaluations and all(aids_of(env) == [False] * 4 for env in evaluations)


def test_friction_rises_over_the_ramp():
    trainer, scales = small_trainer({"base": "floor", "ppo.iterations": 10, "aids.friction_ramp": [0.2, 0.6]}), []
    trainer.groups.envs[0].set_friction_scale = scales.append
    for _ in range(10):
        trainer.iterate()
    assert scales == pytest.approx([0, 0, 0, 0.25, 0.5, 0.75, 1, 1, 1, 1])


@pytest.mark.parametrize("preset", ["default", "state_critic", "gnn", "dinno", "maddpg", "vdn"])
def test_an_iteration_reads_from_the_device_once(preset, without_shortcuts):
    """On a GPU each such read would wait for the device. Loop counts, flags and the logged totals are on the CPU."""
    trainer, reads = small_trainer({"base": preset, "task.payload.friction": 0.1, "aids.friction_ramp": [0, 1]}), []
    trainer.iterate()

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            waits = {"item", "tolist", "numpy", "nonzero", "__bool__", "__float__", "__int__", "masked_select"}
            is_masked = function.__name__ == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
            if function.__name__ in waits or is_masked:
                reads.append(sys._getframe(1).f_code.co_qualname)
            return function(*args, **(kwargs or {}))

    with Watch():
        trainer.iterate()
    on_the_host = "repeat", "switch", "means_of", "episode_means", "Stepper.__call__"  # a GPU's stepper checks late
    assert [name for name in reads if not name.endswith(on_the_host)] == ["Trainer.iterate"]
