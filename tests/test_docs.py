"""The docs' examples run, and what is generated is current."""

import math
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from envsim import make_env
from envsim.terms.observations import observation_layout
from experiments.ablation.plan import plan
from experiments.ablation.study import load_study
from experiments.cli.parser import main
from experiments.config import Config, load_config
from experiments.reference import settings_page
from tests.experiments.commands import TINY
from tests.maps import OFFICE
from tests.robots import GOAL, Office

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def saved(examples):
    """Each starts with a comment that names its file."""
    paths = [Path(example.split()[1]) for example in examples]
    for path, example in zip(paths, examples, strict=True):
        path.write_text(example)
    return paths


@pytest.mark.parametrize("example", blocks("simulator.md", "python"), ids=["steps", "by hand", "pure functions"])
def test_the_examples_of_the_simulator_run(example):
    exec(example, {})


def test_the_example_of_training_runs():
    shutil.copytree(ROOT / "tests/fixtures/format-1", "runs/first")
    (example,) = blocks("training.md", "python")
    exec(example, {})


@pytest.mark.slow
@pytest.mark.parametrize(
    "example", blocks("libraries.md", "python"), ids=["loop", "gradients", "pettingzoo", "gymnasium", "torchrl"]
)
def test_the_examples_of_other_libraries_run(example):
    exec(example, {})


@pytest.mark.slow
def test_the_examples_of_extending_run():
    terms, extras, methods = blocks("extending.md", "python")
    exec(extras, {})
    saved([terms, methods])
    commands = [shlex.split(line) for block in blocks("extending.md", "sh")[1:] for line in block.splitlines()]
    brief = {"train": TINY, "eval": ["--episodes", "2", "--task.max_steps", "5"]}
    assert [main([*words[1:], *brief[words[1]]]) for words in commands] == [0, 0, 0]


class Robot:
    """Drives the first agent of a simulated team of one."""

    def __init__(self):
        self.env, self.delivered = make_env("floor", 1, 1, compile=False, changes={"payload.mass": 1}), False
        self.obs = self.env.reset()

    def __getattr__(self, field):
        return lambda: self.obs[0, 0, observation_layout(self.env.task)[field]].numpy()

    def is_running(self):
        return not self.delivered and self.env.state.steps < 400

    def push(self, action):
        step = self.env.step(action[None, None])
        self.obs, self.delivered = step.obs, step.success


@pytest.mark.slow
def test_the_control_loop_delivers():
    assert main(["export", "generalist"]) == 0
    robot = Robot()
    for example in blocks("export.md", "python"):
        assert "torch" not in example
        exec(example, {"robot": robot})
    assert robot.delivered


@pytest.mark.slow
def test_the_example_of_the_driver_runs_to_its_end(exported):
    shutil.copy(exported, "policy.onnx")
    for name, copy in ("map.yaml", "lab.yaml"), ("map.pgm", "map.pgm"):
        shutil.copy(Path(OFFICE).with_name(name), copy)
    office = Office(changes={"payload.mass": 1}, agents=[(-1.9, 0.2)])
    sensors = {name: lambda k=k: office.sensors(0)[k] for k, name in enumerate(["ranges", "pose", "twist"])}
    (example,) = blocks("robots.md", "python")
    exec(example, {"robot": SimpleNamespace(drive=lambda *command: office.step([command]), **sensors)})
    assert math.dist(office.box, GOAL) < 0.3


def test_the_yaml_examples_load():
    *tasks, config = saved(blocks("tasks.md", "yaml"))
    assert [make_env(task, 2, compile=False).reset().shape[1:] for task in tasks] == [
        (6, 78),
        (3, 80),
        (3, 78),
        (3, 78),
        (6, 498),
    ]
    assert load_config(config).task.agents.count == 6
    (staged,) = saved(blocks("training.md", "yaml"))
    assert [stage.learner for stage in load_config(staged).stages] == ["cloning", "dagger", "ppo"]
    (study,) = saved(blocks("studies.md", "yaml"))
    assert len(plan(load_study(str(study))[1], Config())) == (3 * 3 + 1) * 4


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page(), (
        "python -m experiments.reference > docs/settings.md"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
