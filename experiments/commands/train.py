"""popt train"""

import argparse
import shlex
import shutil
import sys
import time
from pathlib import Path

from envsim.errors import InputError
from experiments import runs
from experiments.config import Config, load_config, with_task
from experiments.runs import Run


def run(args: argparse.Namespace) -> int:
    began = time.monotonic()
    config, target = _plan(args)

    from experiments.precompiling import compiling_networks
    from experiments.rendering import render
    from experiments.training import make_trainer, train
    from ippo import load_policy
    from ippo.policy import NetworkPolicy
    from ippo.trainer import DivergedError

    trainer = make_trainer(config)  # refuses an impossible task before anything is written
    target = target or runs.new_run(Path(args.config or "default").stem)
    folder = shlex.quote(str(target.folder))
    print(f"Training into {folder}", file=sys.stderr)
    try:
        with compiling_networks(config, trainer):
            result = train(config, target, args.resume, trainer=trainer)
    except KeyboardInterrupt:
        print(f"Stopped. Carry on with: {_popt()} train --resume --out {folder}", file=sys.stderr)
        return 130
    except DivergedError as error:
        print(f"popt: {error}. Earlier checkpoints are kept. Start anew with a lower learning rate.", file=sys.stderr)
        return 1
    render(config.task, NetworkPolicy(load_policy(target.folder)), target.gif, lidar=True)
    team = " --agents 2,10,50" if config.task.observation.kind != "full_state" else ""
    print(
        f"\n{result}\n"
        f"Done in {time.monotonic() - began:.0f} s. {folder} holds policy.pt, {target.gif.name}, "
        f"{target.evaluation.name} and the curves. Next:\n"
        f"  {_popt()} eval {folder}{team}\n"
        f"  {_popt()} render {folder}{team and ' --agents 20'}\n"
        f"  {_popt('tensorboard')} --logdir {folder}"
    )
    return 0


def _plan(args: argparse.Namespace) -> tuple[Config, Run | None]:
    """The settings, and the folder unless a new one is to be made."""
    target = Run(Path(args.out).expanduser()) if args.out else runs.latest_run() if args.resume else None
    resuming = args.resume and target is not None and target.exists
    source = target.folder / runs.CONFIG_FILE if target and resuming and not args.config else args.config or "default"
    config = load_config(with_task(source, args.task), args.changes)
    if target and resuming:
        runs.check_same(target.config(), config)
    elif target:
        if args.resume and not target.folder.exists():
            raise InputError(f"there is no run to resume in {target.folder}")
        target.check_unused()
    return config, target


def _popt(program: str = "popt") -> str:
    """How to call a program of this environment, which `make` uses without activating it."""
    path = Path(sys.executable).parent / program
    if shutil.which(program) == str(path):
        return program
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
