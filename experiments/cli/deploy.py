"""popt deploy: the paper's Algorithm 2."""

import argparse
import dataclasses
import json
from typing import Any

from envsim.config.loading import load_task
from envsim.env import usable_device
from envsim.errors import InputError
from experiments.evaluation import evaluate
from experiments.policies import policy_and_task, shipped_for, task_changes
from experiments.rendering import gif_path, render
from heuristics.sizing.rule import by_rule
from heuristics.sizing.trials import by_trial


def run(args: argparse.Namespace) -> None:
    path, changes = gif_path(args.out), task_changes(args)
    usable_device(args.device)  # refused before any GIF is overwritten
    if "agents.count" in changes:
        raise InputError("deploy picks the team itself; limit it with --max-agents, or use `popt eval --agents N`")
    job = args.task or "floor", _job(args) | changes
    source = args.policy or shipped_for(load_task(*job))
    policy, task = policy_and_task(source, *job, safe=args.safe)

    if args.measure:
        # Other layouts than the report's, which would otherwise be flattered by the choice.
        team = by_trial(task, policy, args.max_agents, args.rate, args.episodes, args.seed + 1, args.device)
    else:
        team = by_rule(task, args.max_agents, by_sensors="state" not in policy.reads)
    task = load_task(task, {"agents.count": team.agents})
    render(task, policy, path, args.seed)  # first, so that there is something to look at while the layouts play
    if not args.json:
        print(f"Team: {team.agents}. {team.reasoning}\nWrote {path}. Playing {args.episodes:,} layouts ...", flush=True)
    result = evaluate(task, policy, args.episodes, args.seed, args.device)
    seconds = None if result.steps is None else result.steps * task.dt
    if args.json:
        more = {"policy": source, "seconds": seconds, "reasoning": team.reasoning, "gif": str(path)}
        print(json.dumps(dataclasses.asdict(result) | more, indent=2))
    else:
        print(f"{source}, {result}" + ("" if seconds is None else f"\nA delivery takes {seconds:.1f} s on average."))


def _job(args: argparse.Namespace) -> dict[str, Any]:
    """The options, as settings of the task."""
    asked = {"payload.size": args.size, "obstacles.count": args.obstacles, "max_steps": args.deadline}
    job = {key: value for key, value in asked.items() if value is not None} | {"agents.formation": "even"}
    return job | {"payload.mass": args.mass, "payload.density": None} if args.mass else job
