"""popt bench"""

import argparse
import importlib.util
import itertools
import json
import shutil
from pathlib import Path

import torch

from envsim.devices import usable_device
from envsim.errors import InputError
from experiments.cli.outputs import output_path
from experiments.runs import write_json


def run(args: argparse.Namespace) -> None:
    device = usable_device(args.device)
    out = None if args.out is None else _figures_path(args.out)
    if args.peer_python and not shutil.which(args.peer_python):
        raise InputError(f"--peer-python: '{args.peer_python}' is not a program")
    baseline = Path(args.baseline).expanduser().resolve() if args.baseline else None
    if baseline and not (baseline / "envsim").is_dir():
        raise InputError(f"--baseline: '{args.baseline}' does not hold PoPT's source")
    if baseline and device.type != "cpu":
        raise InputError("--baseline is timed on the CPU only")
    if importlib.util.find_spec("vmas") is None:
        raise InputError("the benchmark needs its peer: `pip install vmas`, or use `make bench`")
    from experiments.bench import simulator, training, update

    processor = torch.cpu.get_capabilities().get("cpu_name", "unknown processor")
    machine = f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    if device.type == "cuda":
        torch.cuda.set_device(device)
        machine = f"{torch.cuda.get_device_name(device)} beside {machine}"
    print(f"{machine}. Keep the machine idle meanwhile.", flush=True)
    measured = []
    parts = [
        simulator.figures(device, baseline),
        update.figures(device),
        training.figures(str(device), args.peer_python) if args.peer_python else (),
    ]
    for figure in simulator.all_sizes(device) if args.sizes else itertools.chain(*parts):
        print(figure, flush=True)
        measured.append(figure._asdict() | {"times_as_fast": figure.times_as_fast})
    if not args.peer_python and not args.sizes:
        print("Training was not timed. `make bench` sets BenchMARL up and passes it as --peer-python.")
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_json(out, {"machine": machine, "figures": measured})


def _figures_path(typed: str) -> Path:
    """Runs and studies keep results in JSON files too, so only an earlier benchmark's file is replaced."""
    path = output_path(typed, ".json")
    if path.exists() and path.stat().st_size and not _holds_figures(path):
        raise InputError(f"'{typed}' holds something other than a benchmark's figures. Choose another --out.")
    return path


def _holds_figures(path: Path) -> bool:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        return False
    return isinstance(content, dict) and {"machine", "figures"} <= content.keys()
