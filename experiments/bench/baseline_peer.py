"""The step of `floor` in another version of PoPT, which PYTHONPATH leads to.

A script: for each line of input it times one round, and prints the steps per second.
"""

import json
import sys

import torch
from timing import time_round  # type: ignore[import-not-found]

from envsim import make_env

if __name__ == "__main__":
    env = make_env("floor", **json.loads(sys.argv[1]))
    env.reset()
    actions = torch.rand(env.num_envs, env.num_agents, 2) * 2 - 1
    for _ in sys.stdin:
        print(time_round(lambda: env.step(actions)), flush=True)
