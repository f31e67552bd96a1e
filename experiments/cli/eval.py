"""popt eval"""

import argparse
import dataclasses
import json
import re

from envsim.config.loading import load_task
from envsim.config.task import MAX_AGENTS
from envsim.errors import InputError
from experiments.evaluation import evaluate
from experiments.policies import LATEST, policy_and_task, task_changes
from experiments.simulators import simulator


def run(args: argparse.Namespace) -> None:
    sample_seed = args.seed if args.sample else None
    policy, task = policy_and_task(args.policy or LATEST, args.task, task_changes(args), sample_seed, args.safe)
    sizes = [task.agents.count] if args.agents is None else team_sizes(args.agents)
    results, played_in = [], simulator(args.simulator)
    for team in [load_task(task, {"agents.count": size}) for size in sizes]:
        options = args.episodes, args.seed, args.device
        results.append(evaluate(team, policy, *options, count_collisions=args.collisions, simulator=played_in))
        if not args.json:
            print(results[-1], flush=True)
    if args.json:
        print(json.dumps([dataclasses.asdict(result) for result in results], indent=2))


def team_sizes(text: str) -> list[int]:
    sizes: list[int] = []
    for part in re.split(r"[,\s]+", text.strip("[], ")):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= MAX_AGENTS:
            raise InputError(f"--agents takes team sizes from 1 to {MAX_AGENTS}, as in 2,3,50 or 2-50, not '{part}'")
        sizes += range(first, last + 1)
    return sizes
