"""A policy as one file that runs without PoPT: ONNX, or a `torch.export` program. Preprocessing is inside."""

import contextlib
import importlib.util
import io
import json
import logging
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from envsim.errors import InputError
from envsim.files import write_atomically
from envsim.geometry.floor_plan import FloorPlan
from ippo.io.metadata import describe, takes_any_team
from ippo.io.robot_graph import INPUTS, RobotGraph, graph_inputs, limits
from ippo.models.actor import Actor
from ippo.models.robot import RobotActor

METADATA_KEY = "popt"
TIMED_CALLS = 200
# Left alone, these follow the exporter's release, and the older runtimes of robots refuse the file.
ONNX_OPSET, ONNX_IR_VERSION = 18, 8

Runner = Callable[[Sequence[Tensor]], Tensor]


class Report(NamedTuple):
    bytes: int
    latency: float  # s: the median for one agent, or one team if the policy reads a team, on one core
    error: float  # the largest difference from the original's actions


class _Graph(nn.Module):
    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, obs: Tensor, memory: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        obs = obs.clone(memory_format=torch.contiguous_format)  # the traced layout hints hold for no other strides
        return self.actor(obs) if memory is None else self.actor.step(obs, memory)


def export(actor: Actor, path: Path, obs: Tensor) -> Report:
    """Writes `path`, having run what it holds on real observations [envs, agents, features]."""
    obs = obs if actor.network.reads_team else obs.flatten(0, 1)
    inputs = (obs, actor.step(obs.roll(1, 0))[1].contiguous()) if actor.memory_size else (obs,)
    free = {0: torch.export.Dim("batch")} | ({1: torch.export.Dim("agents")} if takes_any_team(actor) else {})
    with warnings.catch_warnings(action="ignore"):
        content, run = FORMATS[path.suffix.lower()](
            _Graph(actor).eval(), inputs, (free,) * len(inputs), describe(actor)
        )
    error = (run(inputs) - actor.step(*inputs)[0]).abs().max().item()
    write_atomically(path, content)
    return Report(len(content), _latency(run, [tensor[:1] for tensor in inputs]), error)


def export_robot(actor: RobotActor, path: Path, obs: Tensor, plan: FloorPlan) -> Report:
    """Likewise, with the first agent's observations of an episode, [steps, agents, features]."""
    graph, task, memory = RobotGraph(actor).eval(), actor.task, torch.zeros(1, actor.memory_size)
    examples, expected = [], []
    for own in obs[:, :1]:
        examples.append(graph_inputs(task, own[0], memory[0], plan))
        action, memory = actor.step(own, memory, plan=plan)
        expected.append(action[0])
    free = tuple({0: torch.export.Dim(size)} if isinstance(size, str) else {} for (size,) in INPUTS.values())
    with warnings.catch_warnings(action="ignore"):
        content, run = FORMATS[path.suffix.lower()](graph, examples[0], (free,), describe(actor))
    actions = torch.stack([run(inputs) for inputs in examples]) / torch.tensor(limits(task))
    write_atomically(path, content)
    return Report(len(content), _latency(run, examples[-1]), (actions - torch.stack(expected)).abs().max().item())


def _as_onnx(graph: nn.Module, inputs: tuple, free: tuple, facts: dict) -> tuple[bytes, Runner]:
    if not all(importlib.util.find_spec(name) for name in ("onnxscript", "onnxruntime")):
        raise InputError("ONNX needs the `onnx` extra: use `make export`, or `pip install '.[onnx]'` in PoPT's folder")
    import onnxruntime
    from onnxscript import optimizer

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    names: dict[str, Any] = {"input_names": list(facts["inputs"]), "output_names": list(facts["outputs"])}
    # The exporter's own optimiser takes adding 1e-9 for adding 0, and so removes the guards against dividing by 0.
    program = torch.onnx.export(
        graph, inputs, dynamic_shapes=free, opset_version=ONNX_OPSET, optimize=False, verbose=False, **names
    )
    assert program is not None
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    model.ir_version, body = ONNX_IR_VERSION, model.graph
    for part in [body, *body.node, *body.value_info, *body.input, *body.output, *body.initializer]:
        del part.metadata_props[:]  # stack traces, with the paths of this machine; this IR version has no such field
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(facts))
    content, options = model.SerializeToString(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def run(given: Sequence[Tensor]) -> Tensor:
        feed = {name: tensor.numpy() for name, tensor in zip(facts["inputs"], given, strict=True)}
        return torch.from_numpy(session.run(None, feed)[0])

    return content, run


def _as_program(graph: nn.Module, inputs: tuple, free: tuple, facts: dict) -> tuple[bytes, Runner]:
    program, buffer = torch.export.export(graph, inputs, dynamic_shapes=free), io.BytesIO()
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    program.example_inputs = tuple(t[:2].clone() if t.dim() > 1 else t for t in inputs), {}
    torch.export.save(program, buffer, extra_files={METADATA_KEY: json.dumps(facts)})
    module = torch.export.load(io.BytesIO(buffer.getvalue())).module()
    return buffer.getvalue(), lambda given: module(*given)[0] if len(given) > 1 else module(*given)


FORMATS = {".onnx": _as_onnx, ".pt2": _as_program}


def _latency(run: Runner, inputs: Sequence[Tensor]) -> float:
    seconds = []
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        for _ in range(TIMED_CALLS):
            start = time.perf_counter()
            run(inputs)
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)
