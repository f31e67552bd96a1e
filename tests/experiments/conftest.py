import shutil

import pytest

from experiments.cli.parser import main
from tests.experiments.commands import TINY


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    assert main(["train", *TINY, "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def run(finished_run, tmp_path):
    """A copy, at runs/tiny."""
    return shutil.copytree(finished_run, tmp_path / "runs" / "tiny")


@pytest.fixture
def popt(capsys):
    """Runs a command, checks its exit status, and returns what it printed."""

    def call(*words, status=0):
        capsys.readouterr()
        assert main([str(word) for word in words]) == status, capsys.readouterr().err
        return capsys.readouterr()

    return call
