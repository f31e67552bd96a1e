import pytest

from experiments.cli.parser import main


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "policy.onnx"
    assert main(["export", "turtlebot3", "--out", str(path)]) == 0
    return path
