"""popt train"""

import argparse
import os
import shlex
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envsim import registry
from envsim.config.schema import canonical, changed
from envsim.errors import InputError
from experiments import runs
from experiments.config import CONFIG_FILE, Config, former_config, layers_of, load_config
from experiments.origin import registered_code
from experiments.reference import describe_task
from experiments.runs import Run

if TYPE_CHECKING:
    from ippo.trainer import Trainer


def run(args: argparse.Namespace) -> int:
    began = time.monotonic()
    # Of several processes, only the first is sure to see the run's folder. Mistakes are answered before torch loads.
    config, target = _plan(args) if os.environ.get("RANK", "0") == "0" else (None, None)

    from experiments.processes import joined
    from experiments.training import assist, make_trainer
    from ippo.trainer import DivergedError

    with joined(config.device if config else None) as processes:
        agreed: Config = processes.broadcast(config)
        # This refuses an impossible task before anything is written.
        trainer = make_trainer(agreed, processes=processes, run=target)
        try:
            if processes.rank:
                assist(agreed, trainer)
                return 0
            return _lead(args, agreed, target, trainer, began)
        except DivergedError as error:
            advice = "Earlier checkpoints are kept. Start anew with a lower learning rate."
            print(f"popt: {error}. {advice}", file=sys.stderr)
            return 1


def _lead(args: argparse.Namespace, config: Config, target: Run | None, trainer: Trainer, began: float) -> int:
    from experiments.precompiling import compiling_networks
    from experiments.rendering import render
    from experiments.training import train
    from ippo import load_policy
    from ippo.policy import NetworkPolicy, serves_any_team

    target = target or runs.new_run(Path(args.config or "default").stem)
    folder, code = shlex.quote(str(target.folder)), "".join(f" --code {shlex.quote(file)}" for file in args.code or ())
    print(f"Training into {folder}. Task: {describe_task(config.task, args.task)}", file=sys.stderr)
    if unused := [f"{kind} '{name}'" for kind, name in registry.ENTRIES if (kind, name) not in config.own_code]:
        print(f"No setting names your {', '.join(unused)}, so this run goes without.", file=sys.stderr)
    try:
        with compiling_networks(config, trainer):
            result = train(config, target, args.resume, trainer=trainer)
    except KeyboardInterrupt:
        print(f"Stopped. Carry on with: {_popt()} train --resume --out {folder}{code}", file=sys.stderr)
        return 130
    render(config.task, NetworkPolicy(load_policy(target.folder)), target.gif, lidar=True)
    teams, crowd = (" --agents 2,10,50", " --agents 20") if serves_any_team(config.task, config.network) else ("", "")
    print(
        f"\n{result}\n"
        f"Done in {time.monotonic() - began:.0f} s. {folder} holds policy.pt, {target.gif.name}, "
        f"{target.evaluation.name} and the curves. Next:\n"
        f"  {_popt()} eval {folder}{code}{teams}\n"
        f"  {_popt()} render {folder}{code}{crowd}\n"
        f"  {_popt('tensorboard')} --logdir {folder}"
    )
    return 0


def _plan(args: argparse.Namespace) -> tuple[Config, Run | None]:
    """The settings, and the folder unless a new one is to be made."""
    target = Run(Path(args.out).expanduser()) if args.out else runs.latest_run() if args.resume else None
    resuming = args.resume and target is not None and target.exists
    source = target.folder / CONFIG_FILE if target and resuming and not args.config else args.config or "default"
    typed = {"task": args.task}, args.changes
    if canonical(init := args.changes.get("init")) == "latest" and not Path(init).exists():
        typed = {"task": args.task}, args.changes | {"init": str(runs.latest_run().folder)}
    if target and resuming:
        target.origin().check_registered(f"resume {target.folder}")
        config = _as_begun_by_a_former_release(target, args.config or "default", typed) or load_config(source, *typed)
        runs.check_same(target.config(), config)
        target.origin().check_own_code(registered_code(config.own_code), f"resume {target.folder}")
        return config, target
    if (path := Path(source).expanduser()).name == CONFIG_FILE:
        Run(path.parent).origin().check_repeatable(f"repeat {path.parent}")
    config = load_config(source, *typed)
    if target:
        if args.resume and not target.folder.exists():
            raise InputError(f"there is no run to resume in {target.folder}")
        target.check_unused()
    return config, target


def _as_begun_by_a_former_release(run: Run, source: str, typed: Sequence[Mapping[str, Any]]) -> Config | None:
    """The command that began a run resumes it, even though defaults and units have changed since."""
    former = former_config(layers_of(source, *typed)) if run.is_of_a_former_release else None
    if former is None:
        return None
    lengthened = {"ppo.iterations": former.ppo.iterations} if "ppo.iterations" in typed[-1] else {}
    return former if changed(runs.moved(run.config(), former), lengthened) == former else None


def _popt(program: str = "popt") -> str:
    """How to call a program of this environment, which `make` uses without activating it."""
    path = Path(sys.executable).parent / program
    if shutil.which(program) == str(path):
        return program
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
