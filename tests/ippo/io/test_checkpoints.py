import os
from pathlib import Path

import pytest
import torch

from envsim import InputError, make_env
from ippo import load_policy
from ippo.io import checkpoints
from tests.learning import random_actor

PATH = Path("policy.pt")


@pytest.fixture
def actor():
    made = random_actor({"task": "floor", "network.hidden": 32})
    checkpoints.save(PATH, made)
    return made


@pytest.mark.parametrize("agents", [1, 6])
def test_a_saved_policy_acts_the_same_for_any_team(actor, agents):
    obs = make_env("floor", 2, agents, compile=False).reset()
    assert torch.equal(load_policy(PATH)(obs), actor(obs))
    assert torch.load(PATH, weights_only=True)["format_version"] == 4


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[:9000] + bytes([data[9000] ^ 1]) + data[9001:],
    ],
    ids=["cut", "empty", "one bit"],
)
def test_damage_is_noticed(actor, damage):
    PATH.write_bytes(damage(PATH.read_bytes()))
    with pytest.raises(InputError, match=r"policy\.pt.*damaged"):
        load_policy(PATH)


def test_loading_never_runs_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    torch.save({"format_version": 2, "task": Trap()}, PATH)
    with pytest.raises(InputError, match="not a PoPT checkpoint"):
        load_policy(PATH)
    assert not Path("sprung").exists()


def test_a_newer_format_is_named(actor):
    torch.save(torch.load(PATH) | {"format_version": 99}, PATH)
    with pytest.raises(InputError, match="format 99"):
        load_policy(PATH)


def test_a_full_disk_leaves_the_last_checkpoint_whole(actor, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = PATH.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*policy\.pt"):
        checkpoints.save(PATH, actor, {"more": 1})
    assert PATH.read_bytes() == before
    assert os.listdir() == ["policy.pt"]
