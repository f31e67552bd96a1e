import pytest
import torch

from envsim import load_task
from experiments import conditions
from experiments.conditions import Condition, MovedOrigin
from experiments.evaluation import Evaluation
from ippo.policy import NetworkPolicy
from tests.learning import random_actor
from tests.scenes import started


@pytest.mark.parametrize(
    ("policy", "changes", "mark"),
    [
        ("generalist", {"agents.count": 50}, "yes"),
        ("generalist", {"agents": {"count": 5, "delay": 1}, "lidar": {"noise": 0.02, "dropout": 0.05}}, "yes"),
        ("generalist", {"agents.count": 100}, "with 4, 50, 80 agents"),
        ("generalist", {"agents.count": 4, "lidar.sees_walls": True}, "yes"),
        ("generalist", {"agents": {"count": 4, "radius": 0.15}, "payload.size": 0.6}, "yes"),
        ("generalist", {"agents.radius": 0.2, "payload.size": 0.6}, "no"),
        ("generalist", {"payload.shape": "U"}, "no"),
        ("generalist", {"payload.mass": 13}, "no"),
        ("generalist", {"agents.drive": "differential"}, "no"),
        ("navigator", {"agents.count": 5, "obstacles": {"count": 4, "moving": 2}}, "yes"),
        ("navigator", {"agents.count": 5, "obstacles": {"count": 2, "moving": 2}}, "no"),
        ("occlusion", {}, "unknown"),
    ],
)
def test_rows_are_marked_from_the_preset(policy, changes, mark):
    assert conditions.trained_on(policy, [load_task("floor", changes)]) == mark


def test_a_run_is_marked_from_its_config(run):
    task = load_task("paper", {"max_steps": 6})
    assert conditions.trained_on(str(run), [task]) == "yes"
    assert conditions.trained_on(str(run), [task, load_task("floor")]) == "in part"


def test_a_moved_origin_shifts_the_goal_and_the_position_alike_and_nothing_else():
    actor, env = random_actor(), started()
    policy, obs = MovedOrigin(NetworkPolicy(actor), 5), env.observe()
    moved = torch.cat([obs[..., :4] + torch.tensor([4.0, -3, 4, -3]), obs[..., 4:]], -1)
    actions, _ = policy.act({"sensors": obs}, policy.start(env))
    torch.testing.assert_close(actions, actor(moved))
    assert not torch.allclose(actions, actor(obs), atol=0.01)


def test_the_policy_and_the_teacher_play_the_same_jobs_with_the_same_teams(monkeypatch, capsys):
    played = {"sensors": [], "state": []}

    def evaluate(task, policy, episodes, seed):
        played[policy.reads[0]].append((task.agents, task.payload, task.obstacles, episodes, seed))
        return Evaluation(task.agents.count, episodes, seed, 1.0, (0, 1), 100, 400, 0, 400)

    monkeypatch.setattr(conditions, "evaluate", evaluate)
    monkeypatch.setattr(conditions, "conditions", lambda layouts: [Condition("Blocked", {"obstacles.count": 4})])
    monkeypatch.setattr(conditions, "make_env", lambda task, compile: type("Idle", (), {"reset": list}))
    conditions.main(layouts=10)
    assert played["sensors"] == played["state"] and len(played["state"]) == 1 + 5
    assert "| Blocked | yes | 100.0%, 100 | 100.0%, 100 |" in capsys.readouterr().out
