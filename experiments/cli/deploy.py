"""popt deploy: the paper's Algorithm 2."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

from envsim.config import documents
from envsim.config.loading import PRESETS, load_task
from envsim.config.schema import canonical, flatten
from envsim.config.task import Task
from envsim.devices import usable_device
from envsim.errors import InputError
from envsim.policy import Policy
from experiments.cli.outputs import output_path
from experiments.evaluation import Evaluation, evaluate
from experiments.policies import SCRIPTED, policy_and_task, shipped_for, task_changes
from experiments.rendering import render
from heuristics.sizing.domain import unchecked
from heuristics.sizing.rule import by_rule, check_strong_enough
from heuristics.sizing.team import USUAL_RATE, Team
from heuristics.sizing.trials import by_trial
from ippo.io.checkpoints import shipped_names


def run(args: argparse.Namespace) -> None:
    gif = output_path(args.out, ".gif")
    usable_device(args.device)  # refused before any GIF is overwritten
    changes = _changes(args)
    source = args.policy or shipped_for(load_task(args.task or "floor", changes))
    name = _built_in(source)
    default_task = "floor" if name else None  # a run brings its own, robots and all
    policy, task = policy_and_task(source, args.task or default_task, changes, safe=args.safe)

    team, result = _pick_and_play(args, task, policy, name, gif)
    seconds = None if result.steps is None else result.steps * task.dt
    if args.json:
        more = {"policy": source, "seconds": seconds, "reasoning": team.reasoning, "gif": str(gif)}
        print(json.dumps(dataclasses.asdict(result) | more, indent=2))
    else:
        print(f"{source}, {result}" + ("" if seconds is None else f"\nA delivery takes {seconds:.1f} s on average."))


def _pick_and_play(
    args: argparse.Namespace, task: Task, policy: Policy, name: str | None, gif: Path
) -> tuple[Team, Evaluation]:
    """The rule only proposes. Where it has no team, or its team clearly falls short, measurement decides."""
    why_measure = _why_measure(args, task, name)
    if why_measure is None:
        check_strong_enough(task, args.max_agents)
        team = by_rule(task, args.max_agents, by_sensors="state" not in policy.reads)
        if team is None:
            why_measure = f"the rule asks for more than the {args.max_agents} agents at hand"
        else:
            result = _play(args, task, policy, team, gif)
            _, at_best = result.success_interval
            if at_best >= args.rate:
                return team, result
            why_measure = f"the rule's team of {team.agents} delivered only {result.success:.1%}"

    # Other layouts than the report's, which would otherwise be flattered by the choice.
    found = by_trial(task, policy, args.max_agents, args.rate, args.episodes, args.seed + 1, args.device)
    team = Team(found.agents, f"Measured, since {why_measure}. {found.reasoning}")
    return team, _play(args, task, policy, team, gif)


def _why_measure(args: argparse.Namespace, task: Task, name: str | None) -> str | None:
    """None for a job that the rule may size."""
    if args.measure:
        return "--measure asks for it"
    if args.safe:
        return "the rule was not checked with --safe"
    if args.rate != USUAL_RATE:
        return "the rule was not checked with this --rate"
    if difference := unchecked(task, name):
        return f"the rule was not checked with {difference}"
    return None


def _play(args: argparse.Namespace, task: Task, policy: Policy, team: Team, gif: Path) -> Evaluation:
    task = load_task(task, {"agents.count": team.agents})
    render(task, policy, gif, args.seed)  # first, so that there is something to look at while the layouts play
    if not args.json:
        print(f"Team: {team.agents}. {team.reasoning}\nWrote {gif}. Playing {args.episodes:,} layouts ...", flush=True)
    return evaluate(task, policy, args.episodes, args.seed, args.device)


def _built_in(source: str) -> str | None:
    """The name of a scripted or shipped policy. A path that exists wins over a name."""
    name = canonical(source)
    return name if name in (*SCRIPTED, *shipped_names()) and not Path(source).exists() else None


def _changes(args: argparse.Namespace) -> dict[str, Any]:
    """Every option, as settings of the task."""
    typed = task_changes(args)
    if "agents.count" in typed:
        raise InputError("deploy picks the team itself; limit it with --max-agents, or use `popt eval --agents N`")
    changes: dict[str, Any] = {}
    if not args.task or "agents.formation" not in flatten(documents.resolve(args.task, PRESETS)):
        changes["agents.formation"] = "even"
    for option, settings in _shorthands(args).items():
        if clashes := [key for key in settings if key in typed]:
            raise InputError(f"{option} clashes with --task.{clashes[0]}; give one of them")
        changes |= settings
    return changes | typed


def _shorthands(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """The settings that each given option stands for."""
    given: dict[str, dict[str, Any]] = {}
    if args.mass is not None:
        given["--mass"] = {"payload.mass": args.mass, "payload.density": None}
    if args.size is not None:
        given["--size"] = {"payload.size": args.size}
    if args.deadline is not None:
        given["--deadline"] = {"max_steps": args.deadline}
    if args.obstacles == 0:
        given["--obstacles"] = {"obstacles.count": 0, "obstacles.moving": 0, "obstacles.map": []}
    elif args.obstacles is not None:
        given["--obstacles"] = {"obstacles.count": args.obstacles}
    return given
