import os
import sys
from unittest import mock

import hypothesis
import pytest
import torch

from envsim import registry
from experiments import code_files
from experiments.cli.parser import main

hypothesis.settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def without_shortcuts(monkeypatch):
    """Eager code on the CPU looks whether work is idle. This makes it do all, as if only scalars were off the GPU."""
    monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda tensor: not tensor.dim()))


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Commands write relative to the working directory."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def own_environment():
    """A failed build leaves a variable behind, which would make every later test run eagerly."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def forget_code(monkeypatch):
    """Makes this process like a new one, in which nobody has registered anything."""

    def forget():
        registry.ENTRIES.clear()
        code_files.LOADED.clear()

    monkeypatch.setattr(sys, "path", [*sys.path])
    yield forget
    forget()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The shipped turtlebot3, as ONNX."""
    path = tmp_path_factory.mktemp("exported") / "policy.onnx"
    assert main(["export", "turtlebot3", "--out", str(path)]) == 0
    return path
