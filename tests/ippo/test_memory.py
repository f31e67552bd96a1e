import subprocess
import sys
from pathlib import Path

import pytest

from envsim import InputError
from experiments.config import load_config
from experiments.runs import config_text
from experiments.training import make_trainer
from ippo.memory import training_bytes

MEASURE = """
import re, sys
from pathlib import Path
from experiments.config import load_config
from experiments.training import make_trainer
from tests.learning import small_trainer

def status(name):
    return 1024 * int(re.search(rf"{name}:\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

small_trainer().iterate()  # loads torch's own kernels
before = status("VmRSS")
trainer = make_trainer(load_config(sys.argv[1]))
trainer.iterate()
trainer.iterate()
print(status("VmHWM") - before)
"""
EAGER = {"compile": False, "ppo": {"epochs": 1, "precision": "fp32"}, "aids.phantoms": 0}


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"task.agents.count": 500, "network": {"actor": "separate", "critic": "central"}}, "fewer agents|the team"),
        ({"task.agents.count": 500, "network.actor": "separate", "learner": "maddpg"}, "fewer agents|the team"),
        ({"task.agents.count": 500, "learner": "maddpg"}, "fewer agents|the team"),
        ({"ppo.rollout_steps": 1_000_000}, "rollout_steps"),
    ],
    ids=str,
)
def test_a_run_that_cannot_fit_is_refused_before_any_network_or_env_is_made(monkeypatch, settings, advice):
    monkeypatch.delattr("ippo.trainer.make_actor")
    monkeypatch.delattr("ippo.trainer.EnvGroups")
    sizes = {"network.hidden": [128, 128], "ppo": {"num_envs": 64, "rollout_steps": 16, "minibatch": 1024}}
    with pytest.raises(InputError, match=f"GiB.*({advice})"):
        make_trainer(load_config(sizes, settings))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "settings",
    [
        {
            "task.agents.count": 24,
            "network": {"actor": "separate", "critic": "central", "hidden": [256, 256], "scan_summary": False},
            "ppo": {"num_envs": 16, "rollout_steps": 8, "minibatch": 128},
        },
        {
            "task.agents.count": 10,
            "learner": "maddpg",
            "replay.rollouts": 2,
            "network": {"hidden": [64, 64], "scan_summary": False},
            "ppo": {"num_envs": 256, "rollout_steps": 32, "minibatch": 2048},
        },
    ],
    ids=["separate actors", "maddpg"],
)
def test_the_estimate_is_not_below_the_real_peak(settings):
    config = load_config(EAGER, settings)
    path = Path("config.yaml").absolute()
    path.write_text(config_text(config))
    root = Path(__file__).parents[2]
    peak = int(subprocess.run([sys.executable, "-c", MEASURE, path], cwd=root, check=True, capture_output=True).stdout)
    assert peak <= sum(training_bytes(config, 1).values()) <= 4 * peak
