"""popt render"""

import argparse

from envsim.config.loading import load_task
from envsim.errors import InputError
from envsim.render import films
from experiments import runs
from experiments.cli.outputs import output_path
from experiments.policies import LATEST, policy_and_task, shipped_for, task_changes
from experiments.rendering import render


def run(args: argparse.Namespace) -> None:
    path = output_path(args.out, *films.SUFFIXES)
    team = {} if args.agents is None else {"agents.count": args.agents}
    changes = task_changes(args) | team
    source = args.policy or (LATEST if runs.all_runs() else shipped_for(load_task(args.task or "floor", changes)))
    policy, task = policy_and_task(source, args.task, changes, safe=args.safe)
    if args.lidar and not task.observation.has_lidar:
        raise InputError(f"--lidar would have no effect: observation.kind {task.observation.kind} has no lidar")
    render(task, policy, path, args.seed, args.lidar)
    print(f"Wrote {path}")
