"""popt deploy: the paper's Algorithm 2."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

from tqdm import tqdm

from envsim.config.documents import preset_names
from envsim.config.layers import last_setters
from envsim.config.loading import PRESETS, load_task, task_layers
from envsim.config.schema import canonical
from envsim.config.task import Task
from envsim.devices import usable_device
from envsim.errors import InputError
from envsim.policy import Policy
from envsim.render import films
from experiments.cli.outputs import output_path
from experiments.evaluation import Evaluation, evaluate
from experiments.policies import policy_and_task, scripted, shipped_for, task_changes
from experiments.rendering import render
from experiments.simulators import simulator
from heuristics.sizing.domain import unchecked
from heuristics.sizing.rule import by_rule, check_strong_enough, fewest_with_traction
from heuristics.sizing.team import USUAL_RATE, ImpossibleJobError, Team
from heuristics.sizing.trials import by_trial
from ippo.io.checkpoints import shipped_names


def run(args: argparse.Namespace) -> None:
    gif = output_path(args.out, *films.SUFFIXES)
    films.check_format(gif)
    usable_device(args.device)
    changes = _changes(args)
    source = args.policy or shipped_for(load_task(args.task or "floor", changes))
    name = _built_in(source)
    default_task = "floor" if name and name not in preset_names(PRESETS) else None  # the others bring their own robots
    policy, task = policy_and_task(source, args.task or default_task, changes, safe=args.safe)
    task = _lined_up(task, args, changes)

    team, result = _pick_team(args, task, policy, name)
    render(_with_team(task, team), policy, gif, args.seed, simulator=simulator(args.simulator))
    seconds = None if result.steps is None else result.steps * task.dt
    if args.json:
        more = {"policy": source, "seconds": seconds, "reasoning": team.reasoning, "gif": str(gif)}
        print(json.dumps(dataclasses.asdict(result) | more, indent=2))
    else:
        print(f"Team: {team.agents}. {team.reasoning}\nWrote {gif}.")
        print(f"{source}, {result}" + ("" if seconds is None else f"\nA delivery takes {seconds:.1f} s on average."))


def _pick_team(args: argparse.Namespace, task: Task, policy: Policy, name: str | None) -> tuple[Team, Evaluation]:
    """The rule and the search only propose. A team is picked once its own report reaches the rate."""
    why_measure = _why_measure(args, task, name)
    if why_measure is None:
        check_strong_enough(task, args.max_agents)
        team = by_rule(task, args.max_agents, by_sensors="state" not in policy.reads)
        if team is None:
            why_measure = f"the rule asks for more than the {args.max_agents} agents at hand"
        else:
            result = _report(args, task, policy, team)
            if result.success >= args.rate:
                return team, result
            why_measure = f"the rule's team of {team.agents} delivered only {result.success:.1%}"
    return _measure(args, task, policy, why_measure)


def _measure(args: argparse.Namespace, task: Task, policy: Policy, why: str) -> tuple[Team, Evaluation]:
    """The search plays other layouts than the report, so a team that passes it by luck is found out."""
    findings: list[str] = []
    fewest = min(args.max_agents, fewest_with_traction(task))
    while True:
        try:
            options = args.rate, args.episodes, args.seed + 1, args.device, fewest, simulator(args.simulator)
            team = by_trial(task, policy, args.max_agents, *options)
        except InputError as refusal:
            if not findings:
                raise
            raise ImpossibleJobError(f"no team is enough. {' '.join(findings)} Of larger teams: {refusal}") from None
        findings.append(team.reasoning)
        result = _report(args, task, policy, team)
        if result.success >= args.rate:
            return Team(team.agents, " ".join([f"Measured, since {why}.", *findings])), result
        findings.append(f"On other layouts the team of {team.agents} delivered only {result.success:.1%}.")
        fewest = team.agents + 1


def _why_measure(args: argparse.Namespace, task: Task, name: str | None) -> str | None:
    """None for a job that the rule may size."""
    if args.measure:
        return "--measure asks for it"
    if task.has_routes:
        return "the rule knows neither maps nor twist drives"
    if args.safe:
        return "the rule was not checked with --safe"
    if args.rate != USUAL_RATE:
        return "the rule was not checked with this --rate"
    if difference := unchecked(task, name):
        return f"the rule was not checked with {difference}"
    return None


def _report(args: argparse.Namespace, task: Task, policy: Policy, team: Team) -> Evaluation:
    with tqdm(desc=f"Playing a team of {team.agents}", bar_format="{desc} ...", leave=False, disable=None):
        return evaluate(
            _with_team(task, team), policy, args.episodes, args.seed, args.device, simulator=simulator(args.simulator)
        )


def _with_team(task: Task, team: Team) -> Task:
    return load_task(task, {"agents.count": team.agents})


def _built_in(source: str) -> str | None:
    """The name of a scripted or shipped policy. A path that exists wins over a name."""
    name = canonical(source)
    return name if name in (*scripted(), *shipped_names()) and not Path(source).exists() else None


def _lined_up(task: Task, args: argparse.Namespace, changes: dict[str, Any]) -> Task:
    asked = changes.keys() | (last_setters(task_layers(args.task)).keys() if args.task else set())
    return task if task.map or "agents.formation" in asked else load_task(task, {"agents.formation": "even"})


def _changes(args: argparse.Namespace) -> dict[str, Any]:
    """Every option, as settings of the task."""
    typed = task_changes(args)
    if "agents.count" in typed:
        raise InputError("deploy picks the team itself; limit it with --max-agents, or use `popt eval --agents N`")
    changes: dict[str, Any] = {}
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
    for option, body in ("pickup", "payload"), ("goal", "goal"):
        if (place := getattr(args, option)) is not None:
            given[f"--{option}"] = dict(zip((f"{body}.x", f"{body}.y"), _point(option, place), strict=True))
    if args.deadline is not None:
        given["--deadline"] = {"max_steps": args.deadline}
    if args.obstacles == 0:
        given["--obstacles"] = {"obstacles.count": 0, "obstacles.moving": 0, "obstacles.map": []}
    elif args.obstacles is not None:
        given["--obstacles"] = {"obstacles.count": args.obstacles}
    return given


def _point(option: str, typed: str) -> tuple[float, float]:
    try:
        x, y = map(float, typed.strip("[]() ").replace(",", " ").split())
    except ValueError:
        raise InputError(f"--{option} takes x and y in m, as in 1.5,-2, not '{typed}'") from None
    return x, y
