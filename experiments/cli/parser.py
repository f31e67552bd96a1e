"""The `popt` command. Parsing imports no torch, so help and mistakes are answered at once."""

import argparse
import contextlib
import importlib
import io
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TextIO

from envsim.config import documents
from envsim.config.loading import PRESETS as TASKS
from envsim.config.schema import Count, Positive, Seed, Share, Whole, build, canonical
from envsim.errors import InputError, suggest
from experiments import code_files
from experiments.ablation.study import PRESETS as STUDIES
from experiments.config import PRESETS, Config
from experiments.reference import settings_of

POLICY_HELP = "a run folder, a checkpoint, latest, generalist, navigator, teacher, reactive or occlusion (default: {})"
TASK_SETTINGS = "Any setting of the task can follow, as in --task.payload.mass 5; `popt train --help` lists them."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def option(self, name: str, kind: Any, help: str, metavar: str, **details: Any) -> None:
        """An option that is checked like a setting in a file."""

        def convert(text: str) -> Any:
            try:
                return build(kind, text)
            except InputError as error:
                raise argparse.ArgumentTypeError(str(error)) from None

        self.add_argument(name, type=convert, help=help, metavar=metavar, **details)

    def settings(self, prefix: str = "", listed: bool = True) -> None:
        """One option per setting. Those given land in `changes`."""
        self.set_defaults(changes={})
        group = self.add_argument_group("settings (values are YAML; the defaults are those of the default preset)")
        for setting in settings_of(Config):
            if setting.path.startswith(prefix):
                text = f"{setting.help} [{setting.default}]".replace("%", "%%") if listed else argparse.SUPPRESS
                group.add_argument(
                    f"--{setting.path}", action=_Change, help=text, metavar="V", default=argparse.SUPPRESS
                )


class _Change(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, text: Any, option: str | None = None) -> None:
        try:
            namespace.changes = namespace.changes | {self.dest: documents.parse(text)}
        except InputError as error:
            raise InputError(f"{option}: {error}") from None


def make_parser() -> tuple[Parser, dict[str, Parser]]:
    parser = Parser(prog="popt", description="Teach a team of robots to push a payload to a goal.", allow_abbrev=False)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    tasks, presets = (", ".join(documents.preset_names(folder)) for folder in (TASKS, PRESETS))

    def command(name: str, help: str, usage: str | None = None) -> Parser:
        sub = subparsers.add_parser(name, help=help, description=help, usage=usage, allow_abbrev=False)
        sub.add_argument(
            "--code",
            action="append",
            metavar="FILE.py",
            help="run this file, which registers your own terms, policies, encoders or learners",
        )
        return sub

    def playing(
        name: str, help: str, default_policy: str = "the latest run", default_task: str = "the policy's own"
    ) -> Parser:
        sub = command(name, help)
        sub.epilog = TASK_SETTINGS
        sub.add_argument("policy", nargs="?", metavar="POLICY", help=POLICY_HELP.format(default_policy))
        sub.add_argument("--task", metavar="PRESET|FILE", help=f"{tasks} or a YAML file (default: {default_task})")
        sub.option("--seed", Seed, "picks the layouts (default: 0)", "S", default=0)
        sub.add_argument("--safe", action="store_true", help="filter the actions, to avoid collisions")
        sub.settings("task.", listed=False)
        return sub

    def evaluating(sub: Parser, episodes: int) -> None:
        sub.option("--episodes", Count, f"layouts to play (default: {episodes})", "N", default=episodes)
        sub.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
        sub.add_argument(
            "--simulator", choices=["popt", "mujoco"], default="popt", type=str.lower, help="mujoco is a second opinion"
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON")

    train = command("train", "Train a policy, evaluate it and draw it.", "%(prog)s [options] [--section.key VALUE ...]")
    train.add_argument("--config", metavar="PRESET|FILE", help=f"{presets} or a YAML file")
    train.add_argument("--task", metavar="PRESET|FILE", help=f"{tasks} or a YAML file, in place of the config's task")
    train.add_argument("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    train.add_argument(
        "--resume",
        action="store_true",
        help="carry on with the run in --out, or with the latest; more --ppo.iterations lengthen it",
    )
    train.settings()

    evaluate = playing("eval", "Measure how often a policy delivers, on layouts that training never saw.")
    evaluate.add_argument("--agents", metavar="N,N,A-B", help="team sizes, as in 2,3,50 or 2-50 (default: the task's)")
    evaluate.add_argument("--sample", action="store_true", help="sample actions instead of taking their mean")
    evaluate.add_argument("--collisions", action="store_true", help="also count collisions, which is slower")
    evaluating(evaluate, 1000)

    render = playing("render", "Draw one episode, as a GIF or an MP4.", "the latest run, or else a shipped policy")
    render.option("--agents", Count, "team size (default: the task's)", "N")
    render.add_argument("--out", default="rollout.gif", metavar="FILE", help=".gif or .mp4 (default: rollout.gif)")
    render.add_argument("--lidar", action="store_true", help="show the first agent's rays")

    deploy = playing(
        "deploy",
        "Pick the team for a payload, run it and draw it: the paper's Algorithm 2.",
        "generalist, or navigator among obstacles",
        "a run's or a robot policy's own task, or floor",
    )
    deploy.option("--mass", Positive, "of the payload, in kg (default: the task's)", "KG")
    deploy.option("--size", Positive, "longer side of the payload, in m (default: the task's)", "M")
    for place, meaning in ("--pickup", "where the payload starts"), ("--goal", "where it is to go"):
        deploy.add_argument(place, metavar="X,Y", help=f"{meaning}, in m (default: as the task says)")
    deploy.option("--max-agents", Count, "agents at hand (default: 50)", "N", default=50)
    deploy.option("--obstacles", Whole, "random obstacles (default: the task's)", "N")
    deploy.add_argument(
        "--measure", action="store_true", help="find the team by trying sizes, even where the rule applies"
    )
    deploy.option(
        "--rate", Share, "the share to deliver; any but the default is measured (default: 0.95)", "SHARE", default=0.95
    )
    deploy.option("--deadline", Count, "steps that a delivery may take (default: the task's max_steps)", "STEPS")
    deploy.add_argument("--out", default="deploy.gif", metavar="FILE", help=".gif or .mp4 (default: deploy.gif)")
    evaluating(deploy, 200)

    export = command("export", "Write a policy as one file that runs without PoPT.")
    export.add_argument("policy", metavar="POLICY", help="a run folder, a checkpoint, latest, or a shipped policy")
    export.add_argument("--out", default="policy.onnx", metavar="FILE", help=".onnx or .pt2 (default: policy.onnx)")

    ablate = command("ablate", "Run the paper's studies, or your own, and write a report for each.")
    studies = ", ".join(documents.preset_names(STUDIES))
    ablate.add_argument(
        "--study", action="append", metavar="NAME|FILE", help=f"{studies} or a YAML file (default: the paper's three)"
    )
    ablate.add_argument(
        "--recipe", metavar="PRESET|FILE", help=f"how to train: {presets} or a YAML file (default: studies)"
    )
    ablate.add_argument("--task", metavar="PRESET|FILE", help=f"{tasks} or a YAML file, in place of the recipe's task")
    ablate.option("--seeds", Count, "runs per variant (default: the study's, 3)", "K")
    ablate.option("--jobs", Count, "runs at a time (default: one per core)", "N")
    ablate.add_argument(
        "--shard", metavar="I/N", help="do only the I-th of N parts, counting from 0, as in a job array"
    )
    ablate.add_argument("--out", metavar="DIR", help="the same folder carries on (default: runs/ablate)")
    ablate.add_argument(
        "--stale",
        choices=["keep", "retrain"],
        help="use stored runs that other code trained, marked as stale, or train anew beside them "
        "(default: retrain, but keep those that did not record their code)",
    )
    ablate.epilog = "Any setting of `popt train` can follow, as in --ppo.iterations 50. It wins over recipe and study."
    ablate.settings(listed=False)

    bench = command("bench", "Time the simulator and training beside VMAS and BenchMARL.")
    bench.add_argument(
        "--peer-python", metavar="PATH", help="a Python that has benchmarl; without it, training is skipped"
    )
    bench.add_argument("--baseline", metavar="DIR", help="another PoPT's source, to time the harder tasks against")
    bench.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N, for PoPT and its peers alike")
    bench.add_argument("--sizes", action="store_true", help="instead, time the step at many sizes, compiled and eager")
    bench.add_argument("--out", metavar="FILE", help="also write the figures to this .json file")
    return parser, dict(subparsers.choices)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    code_files.load(_code_in(argv))  # first, since its terms are options too
    parser, commands = make_parser()
    known = list(commands[argv[0]]._option_string_actions) if argv and argv[0] in commands else []
    spelling = {canonical(name): name for name in known}
    words: list[str] = []
    for word in argv:
        name, equals, value = word.partition("=")
        if known and name.startswith("--") and name != "--":
            if canonical(name) not in spelling:
                advice = suggest(name, known)
                advice = advice if "?" in advice else f"See `popt {argv[0]} --help`."
                is_term = canonical(name).startswith(("__task.reward.", "__task.observation.", "__task.termination."))
                raise InputError(
                    f"unknown option '{name}'. {advice}{' For a term of your own, add --code FILE.py.' * is_term}"
                )
            word = spelling[canonical(name)] + equals + value
        if re.match(r"-[\d.]", word) and words and words[-1].startswith("--"):  # argparse takes -1e-3 for an option
            word = f"{words.pop()}={word}"
        words.append(word)
    return parser.parse_args(words)


def _code_in(argv: Sequence[str]) -> list[str]:
    early = Parser(prog="popt", add_help=False, allow_abbrev=False)
    early.add_argument("--code", action="append", default=[])
    return early.parse_known_args([re.sub(r"(?i)^--code\b", "--code", word) for word in argv])[0].code


@contextlib.contextmanager
def _naming_what_was_used(stream: TextIO) -> Iterator[None]:
    """Prints the policy and the task after the results, so that a mistake is still answered with one line alone."""
    used, lines = logging.getLogger("popt.used"), io.StringIO()
    used.handlers, used.propagate = [logging.StreamHandler(lines)], False
    try:
        yield
    finally:
        used.handlers, used.propagate = [], True
    stream.write(lines.getvalue())


def main(argv: Sequence[str] | None = None) -> int:
    log = logging.getLogger("popt")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a title or a path may hold letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
        with _naming_what_was_used(sys.stderr if getattr(args, "json", False) else sys.stdout):
            return importlib.import_module(f"experiments.cli.{args.command}").run(args) or 0
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if not (in_own_code := code_files.blame(error)) and not isinstance(error, InputError | OSError):
            raise
        print(f"popt: {in_own_code or error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("popt: stopped.", file=sys.stderr)
        return 130
