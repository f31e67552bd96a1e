import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.experiments.commands import TINY


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --ppo.epoch 3", "Did you mean '--ppo.epochs'?"),
        ("train --ppo.epochs many", "ppo.epochs: should be a valid integer"),
        ("train --ppo.gamma 1.5", "ppo.gamma: should be less than or equal to 1"),
        ("train --ppo.minibatch 1e9", "exceeds num_envs"),
        ("train --config tabel1", "Did you mean 'table1'?"),
        ("train --device tpu", "unknown device"),
        ("train --task.agents.count 500 --task.agents.radius 0.1", "do not fit"),
        ("train --resume", "no run"),
        ("train --resume --out nowhere", "no run"),
        ("eval", "no run"),
        ("eval nowhere", "'nowhere' is not a run folder"),
        ("eval .", "no checkpoint"),
        ("eval teacher --agents 0", "--agents takes"),
        ("eval teacher --episodes 0", "--episodes"),
        ("render teacher --out policy.pt", ".gif"),
        ("deploy --mass -1", "--mass"),
        ("deploy --mass 12 --max-agents 5", "too few agents"),
        ("deploy teacher --task.goal.heading 90", "goal.heading"),
        ("eval teacher --task.drag -1e-3", "drag: should be greater than or equal to 0"),
        ("ablate --study rewards", "Did you mean 'reward'?"),
        ("ablate --shard 2/2", "--shard takes"),
        ("export generalist --out policy.pt", ".onnx or a .pt2"),
        ("export teacher", "scripted"),
        ("export generalsit", "Did you mean 'generalist'?"),
        ("eval teacher --safe --task.observation.kind full_state", "needs a lidar"),
        ("train --ppo.iterations 1.000", "ambiguous"),
        ("train --task.payload.mass 5 --task.payload.density 40", "no payload.density"),
        ("train --config generalist --task.agents.count 9", "sets env groups 1 and 4 of the mix apart"),
        ("eval teacher --sample", "'teacher' is scripted"),
        ("eval teacher --task.reward.energy 0", "the paper's reward"),
        ("eval teacher --agents 2 --task.agents.count 4", "give one"),
        ("render teacher --lidar --task.observation.kind full_state", "has no lidar"),
        ("ablate --seed 1", "--seeds"),
        ("fly", "invalid choice"),
    ],
)
def test_bad_input_exits_with_2_and_one_line_and_writes_nothing(popt, command, cause):
    printed = popt(*shlex.split(command), status=2)
    assert cause in printed.err and len(printed.err.splitlines()) == 1
    assert printed.out == "" and list(Path().iterdir()) == []


def test_help_does_not_import_torch():
    code = "import atexit, sys, experiments.cli.parser as c\n"
    code += "atexit.register(lambda: print('torch' in sys.modules)); c.main()"
    printed = subprocess.run([sys.executable, "-c", code, "train", "--help"], capture_output=True, text=True).stdout
    assert "--task.payload.mass" in printed and printed.endswith("False\n")


def test_eval_prints_json_alone_for_each_team(popt, run):
    results = json.loads(popt("eval", "--agents", "1,4-5", "--episodes", "1e1", "--json").out)
    assert [(r["agents"], r["episodes"], r["success"], r["steps"]) for r in results] == [
        (n, 10, 0, None) for n in (1, 4, 5)
    ]


def test_eval_repeats_itself_unless_asked_otherwise(popt, run):
    def result(*options):
        return json.loads(popt("eval", run / "checkpoint.pt", "--episodes", 4, "--json", *options).out)[0][
            "paper_return"
        ]

    assert result() == result()
    assert result("--sample") == result("--sample")
    assert len({result(), result("--sample"), result("--seed", 1), result("--Task.Agents.Mass=2")}) == 4


def test_a_full_state_policy_says_why_it_cannot_serve_another_team(popt):
    popt("train", *TINY, "--task.observation.kind", "full_state")
    assert "3 agents" in popt("eval", "--episodes", 2, "--task", "paper", "--task.max_steps", 2).out
    assert "full state of exactly 3 agents" in popt("eval", "--agents", 4, "--episodes", 2, status=2).err


def test_a_task_with_another_lidar_is_refused(popt, run):
    assert "ranges (36)" in popt("eval", "--task.lidar.rays", 36, status=2).err
    assert "lidar.range of 2 m" in popt("eval", "--task.lidar.range", 3, status=2).err


def test_render_draws_the_payload_where_it_is(popt):
    place = ["--task.payload.x", -0.5, "--task.payload.y", 1, "--task.max_steps", 3]
    popt("render", "teacher", "--task", "floor", "--agents", 7, "--lidar", "--out", "mes films/é.gif", *place)
    gif = Image.open("mes films/é.gif")
    assert gif.n_frames == 4
    red, _, blue = gif.convert("RGB").getpixel((round(280 - 0.5 * 179), (308 - 179)))
    assert red > 220 and blue < 100


@pytest.mark.slow
def test_deploy_picks_a_team_that_delivers(popt):
    result = json.loads(popt("deploy", "--mass", 6, "--size", 0.4, "--episodes", 16, "--json").out)
    assert 3 <= result["agents"] <= 6 and result["success"] > 0.9
    assert "2.5 N" in result["reasoning"] and Image.open("deploy.gif").n_frames > 20
