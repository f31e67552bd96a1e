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
    from experiments.bench import simulator, training, update

    processor = torch.cpu.get_capabilities().get("cpu_name", "unknown processor")
    machine = f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    print(f"{machine}. Keep the machine idle meanwhile.", flush=True)
    measured = []
    parts = [simulator.figures(), update.figures(), training.figures(args.peer_python) if args.peer_python else ()]
    for figure in simulator.all_sizes() if args.sizes else itertools.chain(*parts):
        print(figure, flush=True)
        measured.append(figure._asdict() | {"times_as_fast": figure.times_as_fast})
    if not args.peer_python and not args.sizes:
        print("Training was not timed. `make bench` sets BenchMARL up and passes it as --peer-python.")
    if args.out:
        write_json(Path(args.out), {"machine": machine, "figures": measured})
