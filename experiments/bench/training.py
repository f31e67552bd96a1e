"""Training, as whole processes, beside BenchMARL."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from envsim.errors import InputError
from experiments.bench import vmas_peer
from experiments.bench.figure import Figure
from experiments.bench.timing import now
from experiments.config import Config, load_config
from experiments.runs import Run
from experiments.source_code import ROOT
from experiments.training import make_trainer
from ippo import load_policy

TIMED_ITERATIONS = 2
SEEDS = 0, 1, 2
VMAS_LAYOUTS = 1000
# A child's peak memory starts from its parent's, so a small process stands between the benchmark and the run.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def figures(device: str, peer_python: str) -> Iterator[Figure]:
    table1 = load_config("table1", {"device": device})
    peer = _benchmarl_iteration(peer_python, device, "vmas")
    yield Figure(
        "one BenchMARL iteration on PoPT's simulator",
        _benchmarl_iteration(peer_python, device, "popt"),
        "s",
        "on VMAS",
        peer,
    )
    yield Figure("one table1 iteration", _iteration(table1), "s", "BenchMARL", peer)
    in_fp32 = load_config("table1", {"device": device, "ppo.precision": "fp32"})
    yield Figure("  in fp32, as BenchMARL's is", _iteration(in_fp32), "s", "BenchMARL", peer)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cold, _ = _train(folder, "cold", SEEDS[0], device)
        warm = [_train(folder, str(seed), seed, device) for seed in SEEDS]
        for seed, (seconds, _) in zip(SEEDS, warm, strict=True):
            yield Figure(
                f"default run, seed {seed}, whole process", seconds, "s", "BenchMARL", peer * table1.ppo.iterations
            )
            result = json.loads(Run(folder / str(seed)).evaluation.read_text())
            yield Figure(f"  delivered of {result['episodes']:,} unseen layouts", 100 * result["success"], "%")
            share, _ = vmas_peer.deliver(load_policy(folder / str(seed)), VMAS_LAYOUTS)
            yield Figure(f"  delivered of {VMAS_LAYOUTS:,} inside VMAS", 100 * share, "%")
        yield Figure("first run's extra time, with an empty cache", cold - warm[0][0], "s")
        yield Figure("peak memory of the default run", max(memory for _, memory in warm), "MB")


def _iteration(config: Config) -> float:
    trainer = make_trainer(config)
    trainer.warm_up()
    start = now()
    for _ in range(TIMED_ITERATIONS):
        trainer.iterate()
    return (now() - start) / TIMED_ITERATIONS


def _benchmarl_iteration(python: str, device: str, simulator: str) -> float:
    script = Path(__file__).with_name("benchmarl_peer.py")
    command = [python, str(script), str(TIMED_ITERATIONS), device, simulator]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"{python} could not run BenchMARL: {done.stderr.strip().splitlines()[-1:]}")
    return statistics.mean(json.loads(done.stdout.splitlines()[-1]))


def _train(folder: Path, name: str, seed: int, device: str) -> tuple[float, float]:
    """Seconds and peak MB of `popt train`, with all caches under `folder`."""
    caches = {"POPT_CACHE": str(folder / "cache"), "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
    command = [sys.executable, "-m", "experiments", "train", "--seed", str(seed), "--out", str(folder / name)]
    command += ["--device", device]
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", LAUNCHER, *command], env=os.environ | caches, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"training failed:\n{done.stderr.decode()}")
    peak_bytes = int(done.stdout.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak_bytes / 1e6
