import pytest
import torch

from envsim import InputError, load_task
from envsim.episodes import play_many
from envsim.physics.collisions import count_collisions
from heuristics.pushers.teacher import Teacher
from heuristics.safety import SafetyFilter
from tests.scenes import scene

POST = {"obstacles.map": [{"at": [0.5, 0.8], "disc": 0.2}], "observation.ray_classes": True}


class Stubborn(Teacher):
    def __init__(self, actions):
        self.actions = torch.tensor([actions], dtype=torch.float32)

    def act(self, groups, memory):
        return self.actions, memory


def drive(places, policy, steps=25):
    env = scene("floor", places, changes=POST)
    obs, memory, hits = env.observe(), policy.start(env), 0
    for _ in range(steps):
        actions, memory = policy.act(policy.given(obs, env.state), memory)
        hits += count_collisions(env.world, env.state, actions).item()
        obs = env.step(actions).obs
    return hits, env.state


@pytest.mark.parametrize(
    ("places", "actions"),
    [([(-1, 0), (-0.6, 0)], [(1, 0), (-1, 0)]), ([(0, 0.8)], [(1, 0)])],
    ids=["head on", "at an obstacle"],
)
def test_one_collision_without_the_filter_and_none_with_it(places, actions):
    assert drive(places, Stubborn(actions))[0] == 1
    assert drive(places, SafetyFilter(Stubborn(actions)))[0] == 0


def test_a_gentle_touch_and_the_payload_are_no_collision():
    assert drive([(0.35, 0.8)], Stubborn([(0.1, 0)]))[0] == 0  # at 0.0375 m/s
    assert drive([(-0.5, 0)], Stubborn([(1, 0)]))[0] == 0


def test_the_filter_lets_a_team_push_side_by_side():
    places, pushing = [(-0.3, -0.06), (-0.3, 0), (-0.3, 0.06)], Stubborn([(1, 0)] * 3)
    free, filtered = (drive(places, policy)[1].payload_pos[0, 0] for policy in (pushing, SafetyFilter(pushing)))
    assert filtered > 0.95 * free > 0.1


def test_an_agent_moves_an_idle_teammate_aside_without_touching_it():
    hits, state = drive([(-1, 0.5), (-0.8, 0.5)], SafetyFilter(Stubborn([(1, 0), (0, 0)])))
    behind, ahead = state.agent_pos[0, :, 0]
    assert hits == 0 and ahead > -0.7 and ahead - behind > 0.042


def test_it_needs_ray_classes():
    with pytest.raises(InputError, match="ray_classes"):
        play_many(load_task("floor"), SafetyFilter(Teacher()), 1, 0)
