"""popt render"""

import argparse

from experiments.policies import policy_and_task, task_changes
from experiments.rendering import gif_path, render


def run(args: argparse.Namespace) -> None:
    path = gif_path(args.out)
    team = {} if args.agents is None else {"agents.count": args.agents}
    policy, task = policy_and_task(args.policy, args.task, task_changes(args) | team)
    render(task, policy, path, args.seed, args.lidar)
    print(f"Wrote {path}")
