import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import envsim

NEW_TERM = '''

@reward(weight=2.0)
def eastwards(step: Transition) -> Tensor:
    """Per metre that the agent goes east."""
    return step.after.agents.position.x - step.before.agents.position.x
'''

PLAY = """
import json, torch
from envsim import make_env
from envsim.config.task import Reward
from ippo.data.episodes import Endings, episode_means, episode_totals

off = {f"reward.{name}": 0 for name in Reward().weights if name != "eastwards"}
env = make_env("paper", 1, 1, compile=False, changes={**off, "reward.eastwards": 7, "max_steps": 1})
x, step = env.reset()[0, 0, 2], env.step(torch.ones(1, 1, 2))
endings = Endings.of([(step.terminated, step.truncated, step.final_state)])
logged = episode_means(episode_totals(endings)[None], env.reward_weights, 1)
print(json.dumps({
    "default": Reward().eastwards,
    "help": Reward.__pydantic_fields__["eastwards"].description,
    "metres": (step.final_obs[0, 0, 2] - x).item(),
    "reward": step.reward.item(),
    "tally": step.final_state.reward_sums[0, -1].item(),
    "logged": logged["reward/eastwards"],
}))
"""


@pytest.mark.slow
def test_one_new_function_gets_its_setting_its_tally_and_its_curve(tmp_path):
    package = Path(envsim.__file__).parent
    shutil.copytree(package, tmp_path / "envsim")
    with (tmp_path / "envsim/terms/rewards.py").open("a") as file:
        file.write(NEW_TERM)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(package.parent)])}
    seen = json.loads(subprocess.check_output([sys.executable, "-c", PLAY], env=environment))
    assert (seen["default"], seen["help"]) == (2, "Per metre that the agent goes east.")
    assert seen["tally"] == pytest.approx(seen["metres"]) and seen["metres"] > 0
    assert [seen["reward"], seen["logged"]] == pytest.approx([7 * seen["metres"]] * 2)
