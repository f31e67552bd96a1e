import pytest
import torch

from envsim import Extras, InputError, make_env


def clock(state):
    return state.steps[:, None, None].expand(-1, 3, 1)


def rightwards(before, after):
    return after.agent_pos[..., 0] - before.agent_pos[..., 0]


def test_extras_add_to_the_reward_and_the_observation_across_a_reset():
    plain = make_env("paper", 2, compile=False, changes={"max_steps": 2})
    changes = {"max_steps": 2, "observation.extra": 1}
    extended = make_env("paper", 2, compile=False, changes=changes, extras=Extras(rightwards, clock))
    before = plain.reset()
    assert torch.equal(extended.reset(), torch.cat([before, torch.zeros(2, 3, 1)], -1))
    for now, final in (1, 1), (0, 2):
        theirs, ours = (env.step(torch.ones(2, 3, 2)) for env in (plain, extended))
        assert torch.allclose(ours.reward - theirs.reward, theirs.final_obs[..., 2] - before[..., 2], atol=1e-6)
        assert torch.equal(ours.obs[..., :78], before := theirs.obs)
        assert (ours.obs[..., 78] == now).all() and (ours.final_obs[..., 78] == final).all()


def test_mistakes_are_named():
    with pytest.raises(InputError, match="each need the other"):
        make_env(changes={"observation.extra": 1})
    with pytest.raises(InputError, match=r"shape \[1, 3, 2\], not \[1, 3, 1\]"):
        make_env(compile=False, changes={"observation.extra": 2}, extras=Extras(observation=clock)).reset()
