import logging
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from envsim import InputError, load_task, make_env
from envsim.steppers.eager_terms import EagerTermsStepper
from experiments import code_files, register
from tests.own_code import SOURCE, TERMS, written

EAGER = SOURCE.replace("termination()", "termination(compile=False)")


def played(env, steps=9):
    actions = torch.rand(steps, env.num_envs, env.num_agents, 2, generator=torch.Generator().manual_seed(0)) * 2 - 1
    env.reset()
    return actions, [env.step(each) for each in actions]


@pytest.mark.parametrize("source", [SOURCE, EAGER], ids=["in the step", "beside it"])
def test_each_kind_of_term_does_what_it_says(source):
    code_files.load([written(source)])
    env = make_env("paper", 2, compile=False, changes=TERMS)
    actions, steps = played(env)
    assert isinstance(env._stepper, EagerTermsStepper) == (source is EAGER)
    for ours, theirs, action in zip(steps, played(make_env("paper", 2, compile=False), 4)[1], actions, strict=False):
        torch.testing.assert_close(ours.reward, theirs.reward + 2 * action[..., 0])
        assert torch.equal(ours.final_obs[..., :80], torch.cat([theirs.obs, action], -1))
    assert [bool(step.terminated.all()) for step in steps] == [False, False, False, True] * 2 + [False]
    last = steps[3]
    assert not last.success.any() and (last.final_obs[..., 80] == 4).all() and not last.obs[..., 78:].any()
    torch.testing.assert_close(last.final_state.reward_sums[:, -1], actions[:4, ..., 0].mean(-1).sum(0))
    assert torch.equal(pickle.loads(pickle.dumps(env)).step(actions[0]).obs, env.step(actions[0]).obs)


def test_an_observation_can_read_the_scan_as_the_agent_gets_it():
    @register.observation(1)
    def nearest(now):
        return now.ranges.amin(1)

    obs = make_env("paper", 4, compile=False, changes={"observation.nearest": True, "lidar.noise": 0.05}).reset()
    assert torch.equal(obs[..., 78], obs[..., 6:78].amin(-1))


def test_episodes_that_end_at_once_still_get_fresh_layouts():
    code_files.load([written(SOURCE.replace("LONGEST = 4", "LONGEST = 1"))])
    _, steps = played(make_env("paper", 2, compile=False, changes=TERMS))
    assert len({tuple(goal) for step in steps for goal in step.obs[:, 0, :2].tolist()}) == 2 * len(steps)


def test_a_users_success_can_replace_delivery():
    @register.termination(is_success=True)
    def in_time(step):
        return step.after.episode.steps >= 3

    env = make_env(compile=False, changes={"termination": {"delivered": False, "in_time": True}})
    env.reset()
    env.set_state(payload_pos=[0, 0], goal_pos=[0, 0])
    steps = [env.step(torch.zeros(1, 3, 2)) for _ in range(3)]
    assert [(bool(step.success), step.reward[0, 0].item()) for step in steps] == [(False, 0), (False, 0), (True, 100)]


def test_a_registered_weight_is_a_default_that_no_stored_task_takes_on():
    stored = load_task("paper")
    register.reward(weight=3)(stillness)
    assert load_task("paper").reward.weights["stillness"] == 3
    assert load_task(stored) == stored == load_task("paper", {"reward.stillness": 0})


def stillness(step):
    return -step.effort


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    ("kind", "function", "cause"),
    [
        ("reward", lambda step: step.after.agent_pos[..., 0], r"\[agents, envs\].*add \.T"),
        ("reward", lambda step: 1.0, "must give a tensor"),
        ("reward", lambda step: step.effort * math.nan, r"gave NaN or infinity in envs \[0, 1\]"),
        ("observation", lambda now: now.actions, "width of 1, but gives 2"),
        ("observation", lambda now: 1 / (now.state.episode.steps - 1), "gave NaN or infinity"),
        ("termination", lambda step: step.effort > 0, r"shape \[envs\]"),
        ("termination", lambda step: step.after.episode.steps, "booleans"),
    ],
)
def test_a_faulty_term_is_named(kind, function, cause, compile):
    function.__name__ = "faulty"
    getattr(register, kind)(*[1] * (kind == "observation"), compile=compile)(function)
    with pytest.raises(InputError, match=f"your {kind} 'faulty' .*{cause}"):
        played(make_env("paper", 2, compile=False, changes={f"{kind}.faulty": 1}))


def test_swapped_axes_are_found_with_as_many_envs_as_agents():
    @register.reward(weight=1)
    def swapped(step):
        return step.after.agent_pos[..., 0]

    with pytest.raises(InputError, match=r"add \.T"):
        make_env("paper", 3, 3, compile=False).reset()


@pytest.mark.parametrize(("name", "cause"), [("energy", "already uses"), ("Loud", "small letters")])
def test_a_name_that_cannot_be_a_setting_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        code_files.load([written(SOURCE.replace("eastwards", name))])


def test_two_files_cannot_register_one_name():
    with pytest.raises(InputError, match=r"mine\.py and .*other\.py both"):
        code_files.load([written(), written(name="other.py")])


def test_a_file_with_a_bom_and_crlf_loads():
    Path("saved.PY").write_bytes(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode())
    code_files.load(["saved.PY"])
    assert load_task("paper", {"Reward.Eastwards": "3e-1"}).reward.weights["eastwards"] == 0.3


@pytest.mark.slow
def test_terms_are_compiled_with_the_step():
    code_files.load([written()])
    compiled, eager = (make_env("paper", 5, 4, compile=mode, changes=TERMS) for mode in (True, False))
    for ours, theirs in zip(played(compiled)[1], played(eager)[1], strict=True):
        torch.testing.assert_close((ours.reward, ours.final_obs), (theirs.reward, theirs.final_obs), atol=1e-3, rtol=0)
        assert torch.equal(ours.terminated, theirs.terminated)
    assert compiled.is_compiled and not isinstance(compiled._stepper, EagerTermsStepper)


def with_numpy(step):
    return torch.from_numpy(np.sign(step.actions.x.numpy()))


def with_a_branch(step):
    return step.actions.x.sign() if step.effort.sum() > 0 else step.effort


def with_chance(step):
    return step.actions.x.sign() + 1e-4 * torch.rand_like(step.effort)


@pytest.mark.slow
@pytest.mark.parametrize("term", [with_numpy, with_a_branch, with_chance])
def test_a_term_that_cannot_be_compiled_runs_eagerly_and_says_so(term, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("popt"), "handlers", [caplog.handler])
    _, plain = played(make_env("paper", 4))
    register.reward(weight=1)(term)
    actions, steps = played(env := make_env("paper", 4))
    assert env.is_compiled and f"cannot compile your reward '{term.__name__}'" in caplog.text
    torch.testing.assert_close(steps[-1].reward, plain[-1].reward + actions[-1, ..., 0].sign(), atol=1e-3, rtol=0)
