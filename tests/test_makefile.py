"""Setting up, with a script in place of Python, in a checkout whose path holds a space."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Notes what it is asked to install. A copy of it is the Python of each environment that it makes.
FAKE_PYTHON = """#!/bin/sh
here=$(dirname "$0")
case "$*" in
    --version) echo Python {version} ;;
    -c*) case "$2" in *version_info*) {is_recent} || exit 1 ;; esac
         case "$2" in *"import pip"*) [ -e "$here/pip" ] ;; esac ;;
    "-m venv --clear"*) rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python"; touch "$4/bin/pip" ;;
    "-m ensurepip") touch "$here/pip" ;;
    "-m pip install"*) [ -e "$here/pip" ] && [ ! -e offline ] && echo "$*" >> installs ;;
    *) exit 1 ;;
esac
"""


def fake_python(path, version):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(FAKE_PYTHON.format(version=version, is_recent="false" if version == "3.9.18" else "true"))
    path.chmod(0o755)


@pytest.fixture(autouse=True)
def checkout(scratch_folder, tmp_path, monkeypatch):
    folder = tmp_path / "my checkout"
    folder.mkdir()
    for name in "Makefile", "setup.cfg", "constraints.txt", ".python-version":
        shutil.copy2(ROOT / name, folder)
    monkeypatch.chdir(folder)
    fake_python("old", "3.9.18")
    fake_python("new", "3.14.1")


def make(*words):
    clean = {"PATH": os.environ["PATH"]}  # of the options of the make that runs these tests
    return subprocess.run(["make", *words], env=clean, capture_output=True, text=True)


def set_up(*words):
    return make(".venv/.ready", "PYTHON=./new", *words)


def installs():
    return Path("installs").read_text().splitlines()


@pytest.mark.parametrize(("python", "found"), [("./old", "Python 3.9.18"), ("./nowhere", "missing")])
def test_a_python_that_will_not_do_is_named_and_leaves_nothing(python, found):
    done = make("train", f"PYTHON={python}")
    assert done.returncode and "3.14 or later" in done.stderr and f"{python} is {found}" in done.stderr
    assert not Path(".venv").exists()


def test_it_sets_up_once_with_progress():
    assert set_up().returncode == set_up().returncode == 0
    (install,) = installs()
    assert install.endswith("--editable .") and "--quiet" not in install and "--index-url" not in install


@pytest.mark.parametrize("damage", ["old", "no python", "no pip"])
@pytest.mark.parametrize("was_ready", [False, True])
def test_a_broken_environment_mends_itself(damage, was_ready):
    set_up()
    if not was_ready:
        Path(".venv/.ready").unlink()
    if damage == "old":
        fake_python(".venv/bin/python", "3.9.18")
    else:
        Path(".venv/bin", damage.removeprefix("no ")).unlink()
    assert set_up().returncode == 0
    assert len(installs()) == 2 and "3.14.1" in Path(".venv/bin/python").read_text()


def test_a_failed_install_is_tried_again_and_what_it_installed_is_kept():
    Path("offline").touch()
    assert set_up().returncode
    Path("offline").rename(".venv/package")
    assert set_up().returncode == 0 and len(installs()) == 1 and Path(".venv/package").exists()


def test_linux_users_hear_of_the_cpu_build_and_get_it_first():
    assert ("TORCH_BUILD=cpu" in set_up().stderr) == (os.uname().sysname == "Linux")
    shutil.rmtree(".venv")
    assert "CUDA" not in set_up("TORCH_BUILD=cpu").stderr
    _, torch, rest = installs()
    assert torch.endswith("/whl/cpu torch") and rest.endswith("--editable .")


def test_only_test_all_runs_the_slow_tests():
    assert '-m "not slow"' in make("-n", "test").stdout
    assert "pytest" in (everything := make("-n", "test-all").stdout) and "slow" not in everything
    assert "make test-all" in make("help").stdout
