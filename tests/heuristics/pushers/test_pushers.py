import pytest
import torch

from envsim import Env, load_task
from envsim.episodes import play
from heuristics.pushers.occlusion import OcclusionPusher
from heuristics.pushers.teacher import Teacher
from tests.scenes import SHAPES, anywhere, scene

WALL = {
    "obstacles.map": [{"at": [0.35, 0], "box": [0.1, 1.2]}],
    "payload": {"x": -0.4, "y": [-0.1, 0.1]},
    "goal": {"x": 1.1, "y": 0},
}


def delivered(policy, task, agents, changes=None):
    task = load_task(task, {**policy.needs, "agents.count": agents, **(changes or {})})
    return play(Env(task, 16, compile=False), policy).delivered.float().mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agents", "changes"),
    [(3, {}), (20, {}), (8, {"payload.shape": SHAPES}), (6, {"obstacles.count": 4}), (6, WALL)],
    ids=["3", "20", "shapes", "obstacles", "a wall across the way"],
)
def test_the_teacher_delivers_on_the_floor(agents, changes):
    assert delivered(Teacher(), "floor", agents, changes) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [{}, {"obstacles.count": 3, "agents.radius": [0.02, 0.04]}, {"obstacles.map": [{"at": [0, 0], "box": [0.1, 0.8]}]}],
    ids=["empty", "obstacles and unequal agents", "a map"],
)
def test_the_teacher_delivers_from_anywhere_in_an_oblong_arena(changes):
    assert delivered(Teacher(), "floor", 6, anywhere(4.5, 2.5) | changes) > 0.9


@pytest.mark.slow
def test_one_agent_cannot_move_the_floor_payload_to_the_goal():
    assert delivered(Teacher(), "floor", 1, {"max_steps": 300}) == 0


@pytest.mark.slow
@pytest.mark.parametrize(("task", "agents"), [("paper", 3), ("floor", 8)])
def test_occlusion_based_pushing_delivers(task, agents):
    assert delivered(OcclusionPusher(), task, agents) > 0.85


def test_occlusion_pushes_only_from_where_the_goal_is_hidden():
    policy = OcclusionPusher()
    env = scene("floor", [(-0.21, 0), (0.05, 0.21)], changes={**policy.needs, "goal.x": 1.2, "goal.y": 0})
    actions, _ = policy.act({"sensors": env.observe()}, policy.start(env))
    assert policy.reads == ("sensors",)
    assert torch.allclose(actions[0], torch.tensor([[1.0, 0], [-1, 0]]), atol=0.01)
