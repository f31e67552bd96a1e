import hypothesis
import pytest
import torch

hypothesis.settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def without_shortcuts(monkeypatch):
    """Eager code on the CPU looks whether contacts are idle. This makes it do all the work, as a GPU does."""
    monkeypatch.setattr("envsim.physics.contacts.never", lambda happens: False)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Commands write relative to the working directory."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
