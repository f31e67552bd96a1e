"""With a stand-in for the compiler, whose builds are archives of nothing much."""

import os
import zipfile
from unittest import mock

import pytest
import torch

from envsim.compile import cache
from envsim.compile.compiled import Compiled

LINKER_ERROR = """C++ compile error

Command:
g++ -o model.so -Werror

Output:
/usr/bin/ld: cannot find -ltorch: No such file or directory
collect2: error: ld returned 1 exit status
"""


def write_build(tensors, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.so", bytes(10_000))


@pytest.fixture(autouse=True)
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("POPT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_has_compiler", lambda: True)
    monkeypatch.setattr(Compiled, "_build", build := mock.Mock(side_effect=write_build))
    return build


@pytest.fixture(autouse=True)
def load(monkeypatch):
    monkeypatch.setattr(cache, "load_package", load := mock.Mock(return_value=lambda tensors: [2 * tensors[0]]))
    return load


def runs_compiled(name="doubled", mode=True):
    doubled = Compiled(name, lambda values: [2 * values], mode)
    assert doubled(torch.arange(3.0))[0].tolist() == [0, 2, 4]
    return doubled.is_compiled


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


def test_a_build_is_made_once_and_never_for_a_caller_that_will_not_wait(build):
    assert not runs_compiled(mode="cached") and not build.called
    assert runs_compiled() and runs_compiled() and runs_compiled(mode="cached")
    assert build.call_count == 1


def test_a_failed_build_says_its_cause_once_and_is_not_tried_again(build, caplog):
    assert runs_compiled("earlier")
    build.side_effect = RuntimeError(LINKER_ERROR)
    assert not runs_compiled() and not runs_compiled() and not runs_compiled("another")
    (message,) = warnings(caplog)
    assert "cannot find -ltorch" in message and "\n" not in message
    assert build.call_count == 2 and cache.FAILED in os.environ
    assert "ld returned 1" in next(cache.folder().glob("*.log")).read_text()
    assert runs_compiled("earlier")


@pytest.mark.slow  # it imports the compiler
def test_without_triton_it_runs_eagerly(build, caplog):
    from torch._inductor.exc import TritonMissing

    build.side_effect = TritonMissing(None)
    assert not runs_compiled()
    assert "triton" in warnings(caplog)[0].lower()


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:5000] + b"x" + data[5001:], lambda data: data[:5000], lambda data: b""],
    ids=["in the middle", "cut short", "empty"],
)
def test_a_damaged_build_is_made_again_and_never_loaded(damage, build, load, caplog):
    runs_compiled()
    (path,) = cache.folder().glob("*.pt2")
    path.write_bytes(damage(path.read_bytes()))
    assert runs_compiled() and not warnings(caplog)
    assert build.call_count == load.call_count == 2


def test_a_build_that_does_not_load_is_made_again_once_and_then_it_runs_eagerly(build, load, caplog):
    runs_compiled()
    load.side_effect = RuntimeError("Error in dlopen: undefined symbol: aoti_torch_x")
    assert not runs_compiled() and not runs_compiled()
    (message,) = warnings(caplog)
    assert "undefined symbol" in message and build.call_count == 2
    assert not list(cache.folder().glob("*.pt2"))


def test_where_the_cache_cannot_be_written_it_runs_eagerly(tmp_path, caplog):
    (tmp_path / "cache").write_text("a file of the user's")
    assert not runs_compiled() and len(warnings(caplog)) == 1
    assert (tmp_path / "cache").read_text() == "a file of the user's"
