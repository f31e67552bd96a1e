"""Compiles pure tensor functions ahead of time with Inductor, the compiler behind `torch.compile`.

A function is traced and built once, for every batch and team size, and kept on disk as a shared library.
Later processes load that in milliseconds, where `torch.compile` itself would spend seconds tracing again.
"""

import contextlib
import functools
import gc
import hashlib
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from envsim.compile import cache, torch_internals
from envsim.compile.cuda_graphs import CudaGraphs
from envsim.compile.fingerprint import fingerprint
from envsim.compile.hints import as_if_compiling
from envsim.compile.torch_internals import Run

log = logging.getLogger("popt")

Mode = bool | Literal["any", "cached"]
"""Whether to compile. "any" makes do with a build that was tuned for another size of batch, if there is one.
"cached" does too, and otherwise runs eagerly: it never waits for the compiler."""

Axes = Mapping[int, str]
"""The axes of one argument that may have any size. Axes with the same name have the same size."""

# The compiler lays out its loops for these sizes. The result is right for all.
TYPICAL_SIZES = {"envs": 2048, "agents": 3, "phantoms": 11, "cells": 1_000_000}
FINGERPRINT_SIZES = {"envs": 2, "agents": 3, "phantoms": 5, "cells": 7}

INDUCTOR_OPTIONS = {
    # Left alone, the compiler stores any value that is used twice, even one of agents x agents x rays.
    "realize_reads_threshold": 24,
    "realize_opcount_threshold": 130,
    "realize_acc_reads_threshold": 40,
    # Fewer loops, so that threads meet less often.
    "aggressive_fusion": True,
    "score_fusion_memory_threshold": 0,
    "cpp.max_horizontal_fusion_size": 64,
    "cpp.min_chunk_size": 0,  # all loops are shared, so that each thread keeps its own envs
    "unroll_reductions_threshold": 2,
    "cpp.use_decompose_tanh": True,
    "cpp.enable_floating_point_contract_flag": "fast",
    "inplace_buffers": False,  # a buffer that changes hands cannot be allocated once for a whole loop
    "size_asserts": False,
    # These only shorten the build.
    "cpp.vec_isa_ok": True,
    "pattern_matcher": False,
    "use_pre_grad_passes": False,
    "use_joint_graph_passes": False,
    "aot_inductor.precompile_headers": False,
    "aot_inductor.enable_line_tables": False,
}


class Compiled:
    """Calls `function(*tensors)`, compiled where `mode` and the machine allow it, and on a GPU as a CUDA graph.

    The function returns new tensors, which come back contiguous. Compiled code does not check its arguments: they
    must be contiguous, and keep the dtypes and, but for `axes`, the shapes of the first call. Only a function without
    `axes` may use autograd. A `serial` build keeps to one thread. `first_unchanging` is for `CudaGraphs`.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Sequence[Tensor]],
        mode: Mode,
        axes: Sequence[Axes] = (),
        serial: bool = False,
        first_unchanging: int | None = None,
    ) -> None:
        self._name, self._function, self._mode, self._axes = name, function, mode, axes
        self._threads = 1 if serial else torch.get_num_threads()
        self._first_unchanging = first_unchanging
        self._key: str | None = None
        self._run: Run | None = None
        self.is_compiled = False

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor]:
        return (self._run or self.prepare(*tensors))(list(tensors))

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads the library for itself."""
        return vars(self) | {"_key": None, "_run": None}

    def prepare(self, *tensors: Tensor) -> Run:
        """Loads or builds the code for arguments like these, which the first call would otherwise do."""
        if self._run is None:
            built = self._load_or_build(tensors) if self._mode else None
            run = built or (self._infer if any(self._axes) else self._run_eagerly)
            self._run = CudaGraphs(run, self._first_unchanging) if tensors[0].is_cuda else run
            self.is_compiled = built is not None
        return self._run

    def needs_compiling(self, *tensors: Tensor) -> bool:
        """Whether a first call with these arguments would have to wait for the compiler."""
        return self._mode in (True, "any") and not self.is_built(*tensors) and cache.can_build()

    def is_built(self, *tensors: Tensor) -> bool:
        return self._path(tensors).exists()

    def _run_eagerly(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        return [result.contiguous() for result in self._function(*tensors)]

    def _infer(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Autograd's bookkeeping is a third of a small eager step. The copies are ordinary tensors again."""
        with torch.inference_mode():
            results = self._function(*tensors)
        return [result.clone(memory_format=torch.contiguous_format) for result in results]

    def _load_or_build(self, tensors: Sequence[Tensor]) -> Run | None:
        device = tensors[0].device
        run = cache.load(self._path(tensors), device)
        if run is None and self._mode != "cached" and cache.can_build():
            return cache.build_and_load(self._path(tensors), device, functools.partial(self._build, tensors))
        return run

    def _path(self, tensors: Sequence[Tensor]) -> Path:
        self._key = self._key or self._identify(tensors)
        stem = cache.folder() / f"{self._name}-{self._key}"
        if tensors[0].is_cuda:
            return Path(f"{stem}.pt2")
        own, *others = (Path(f"{stem}-{threads}.pt2") for threads in (self._threads, 1, torch.get_num_threads()))
        return own if self._mode is True else next((path for path in (own, *others) if path.exists()), own)

    def _identify(self, tensors: Sequence[Tensor]) -> str:
        facts = {
            "operations": fingerprint(self._run_eagerly, self._examples(tensors, FINGERPRINT_SIZES)),
            "arguments": [[str(tensor.dtype), tensor.device.type] for tensor in tensors],
            "shapes": self._shapes(tensors),
            "builder": _builder_digest(),
            "processor": sorted(name for name, has in torch.cpu.get_capabilities().items() if has is True),
            "gpu": torch.cuda.get_device_name(tensors[0].device) if tensors[0].is_cuda else None,
        }
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:20]

    def _shapes(self, tensors: Sequence[Tensor]) -> list[list[Any]]:
        """With names in place of the sizes that may change."""
        shapes: list[list[Any]] = [list(tensor.shape) for tensor in tensors]
        for shape, axes in zip(shapes, self._axes, strict=False):
            for axis, name in axes.items():
                shape[axis] = name
        return shapes

    def _examples(self, tensors: Sequence[Tensor], sizes: Mapping[str, int]) -> tuple[Tensor, ...]:
        shapes = ([sizes.get(size, size) for size in shape] for shape in self._shapes(tensors))
        return tuple(tensor.new_zeros(shape) for tensor, shape in zip(tensors, shapes, strict=True))

    def _build(self, tensors: Sequence[Tensor], path: Path) -> None:
        log.info("Compiling %s, once. Later runs load it from %s.", self._name, cache.folder())
        with warnings.catch_warnings(action="ignore"), _without_garbage_collection():
            options = INDUCTOR_OPTIONS | {"cpp.threads": self._threads}
            has_envs_last = any(axes.get(-1) == "envs" for axes in self._axes)
            torch_internals.build_package(self.traced(*tensors), path, options, tensors[0].is_cpu, has_envs_last)

    def traced(self, *tensors: Tensor) -> torch.export.ExportedProgram:
        """The first stage of a build. It raises for a function that depends on Python's view of its tensors."""
        examples, dims = (
            self._examples(tensors, TYPICAL_SIZES),
            {name: torch.export.Dim(name) for name in TYPICAL_SIZES},
        )
        free = tuple({k: dims[size] for k, size in enumerate(shape) if size in dims} for shape in self._shapes(tensors))
        run: Callable = self._run_eagerly
        if not any(free):  # tracing first lets the function use autograd, which export alone does not
            with as_if_compiling():  # such a function has no `repeat` and no `switch`
                run = torch_internals.trace(run, examples)
        return torch.export.export(
            _Traceable(run), examples, dynamic_shapes=(free,), prefer_deferred_runtime_asserts_over_guards=True
        )


class _Traceable(torch.nn.Module):
    def __init__(self, run: Callable[[Sequence[Tensor]], Sequence[Tensor]]) -> None:
        super().__init__()
        self.run = run

    def forward(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self.run(tensors)


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Tracing makes millions of objects that live to its end, so looking through them is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def _builder_digest() -> str:
    """Of torch's version and of this package, which decide how the operations become a library."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(torch.__version__.encode() + sources).hexdigest()
