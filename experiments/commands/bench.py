"""popt bench"""

import argparse
import importlib.util
import itertools
from pathlib import Path

import torch

from envsim.errors import InputError
from experiments.runs import write_json


def run(args: argparse.Namespace) -> None:
    if importlib.util.find_spec("vmas") is None:
        raise InputError("the benchmark needs its peer: `pip install vmas`, or use `make bench`")
    from experiments.bench import simulator, training

    processor = torch.cpu.get_capabilities().get("cpu_name", "unknown processor")
    machine = f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    print(f"{machine}. Keep the machine idle meanwhile.", flush=True)
    measured = []
    for figure in itertools.chain(simulator.figures(), training.figures(args.peer_python) if args.peer_python else ()):
        print(figure, flush=True)
        measured.append(figure._asdict() | {"times_as_fast": figure.times_as_fast})
    if not args.peer_python:
        print("Training was not timed. `make bench` sets BenchMARL up and passes it as --peer-python.")
    if args.out:
        write_json(Path(args.out), {"machine": machine, "figures": measured})
