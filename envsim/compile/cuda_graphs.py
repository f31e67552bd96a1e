"""On a GPU, a function's many small kernels are launched as one CUDA graph."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from envsim.compile.torch_internals import Run, clone_all, copy_all

CALLS_BEFORE_CAPTURE = 8  # a batch that shrinks as its episodes end is not worth a graph at each size
KEPT_GRAPHS = 4


def capture(run: Run, inputs: list[Tensor]) -> tuple[Callable[[], None], Sequence[Tensor]]:
    """A function that does `run(inputs)` again, and the tensors that it then writes to."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(inputs[0].device), torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        outputs = run(list(inputs))
    return graph.replay, outputs


@dataclass
class _Graph:
    calls: int = 0
    replay: Callable[[], None] | None = None
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()
    given: Sequence[Tensor] = ()  # at the last call


class CudaGraphs:
    """`run`, with a graph for each set of shapes and loop counts that keeps coming.

    A graph reads and writes fixed memory, so arguments are copied in and results out. Arguments from `first_unchanging`
    on are never changed in place, so one that comes again is not copied again.
    """

    def __init__(self, run: Run, first_unchanging: int | None = None) -> None:
        self._run, self._first_unchanging = run, first_unchanging
        self._graph_for = functools.lru_cache(KEPT_GRAPHS)(lambda _: _Graph())

    def __call__(self, tensors: list[Tensor]) -> Sequence[Tensor]:
        graph = self._graph_for(tuple(int(tensor) if _is_count(tensor) else tensor.shape for tensor in tensors))
        graph.calls += 1
        if graph.calls <= CALLS_BEFORE_CAPTURE:
            return self._run(list(tensors))
        if graph.replay is None:
            with torch.inference_mode(False):  # or they could not be written to outside it
                graph.inputs = graph.given = [tensor.clone() for tensor in tensors]
            graph.replay, graph.outputs = capture(self._run, list(graph.inputs))
        first = len(tensors) if self._first_unchanging is None else self._first_unchanging
        new = [k for k, t in enumerate(tensors) if not _is_count(t) and (k < first or t is not graph.given[k])]
        copy_all([graph.inputs[k] for k in new], [tensors[k] for k in new])
        graph.given = tensors
        graph.replay()
        return clone_all(graph.outputs)


def _is_count(tensor: Tensor) -> bool:
    """A loop's count or a branch's flag, which stays on the CPU. A graph holds just that path."""
    return tensor.is_cpu and not tensor.dim()
