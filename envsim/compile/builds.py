"""Compiles pure tensor functions ahead of time with Inductor, the compiler behind `torch.compile`.

A function is traced and built once, for every batch and team size, and kept on disk as a shared library.
Later processes load that in milliseconds, where `torch.compile` itself would spend seconds tracing again.
"""

import functools
import hashlib
import logging
import os
import shutil
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from filelock import FileLock
from torch import Tensor

from envsim.compile.cuda_graphs import Replayed, Run
from envsim.compile.fingerprint import fingerprint

log = logging.getLogger("popt")

Mode = bool | Literal["any", "cached"]
"""Whether to compile. "any" makes do with a build that was tuned for another size of batch, if there is one.
"cached" does too, and otherwise runs eagerly: it never waits for the compiler."""

Axes = Mapping[int, str]
"""The axes of one argument that may have any size. Axes with the same name have the same size."""

# The compiler lays out its loops for these sizes. The result is right for all.
TYPICAL_SIZES = {"envs": 2048, "agents": 3, "phantoms": 11}

# Threads meet after every loop that they share. In a small batch that costs more than sharing a short loop saves.
SHORTEST_SHARED_LOOP = {"small": 200_000, "large": 1}  # elements, at the typical sizes

INDUCTOR_OPTIONS = {
    # Left alone, the compiler stores any value that is used twice, even one of agents x agents x rays.
    "realize_reads_threshold": 24,
    "realize_opcount_threshold": 130,
    "realize_acc_reads_threshold": 40,
    "cpp.use_decompose_tanh": True,
    "cpp.enable_floating_point_contract_flag": "fast",
    # These only shorten the build.
    "cpp.vec_isa_ok": True,
    "aot_inductor.precompile_headers": False,
}


class Compiled:
    """Calls `function(settings, *tensors)`, compiled where `mode` and the machine allow it.

    The function returns a tuple of new tensors.
    Compiled code does not check its arguments: they must be contiguous, and keep the dtypes and, but for
    `axes`, the shapes of the first call. Only a function without `axes` may use autograd.
    `first_unchanging` is for `Replayed`.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        settings: Any,
        mode: Mode,
        axes: Sequence[Axes] = (),
        batch: Literal["small", "large"] = "large",
        first_unchanging: int | None = None,
    ) -> None:
        self._function, self._settings, self._mode, self._axes, self._batch = function, settings, mode, axes, batch
        self._first_unchanging = first_unchanging
        self._run: Run | None = None
        self.is_compiled = False

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor]:
        if self._run is None:
            self._run = self._load(tensors) or (self._infer if any(self._axes) else self._run_eagerly)
        return self._run(list(tensors))

    def _run_eagerly(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        return [result.contiguous() for result in self._function(self._settings, *tensors)]

    def _infer(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Autograd's bookkeeping is a third of a small eager step. The copies are ordinary tensors again."""
        with torch.inference_mode():
            results = self._function(self._settings, *tensors)
        return [result.clone(memory_format=torch.contiguous_format) for result in results]

    def needs_compiling(self, *tensors: Tensor) -> bool:
        """Whether a first call with these arguments would have to wait for the compiler."""
        return self._mode in (True, "any") and not self._path(tensors).exists() and has_compiler()

    def _shapes(self, tensors: Sequence[Tensor]) -> list[list[int | str]]:
        """With names in place of the sizes that may change."""
        shapes: list[list[int | str]] = [list(tensor.shape) for tensor in tensors]
        for shape, axes in zip(shapes, self._axes, strict=False):
            for axis, name in axes.items():
                shape[axis] = name
        return shapes

    def _path(self, tensors: Sequence[Tensor]) -> Path:
        stem = f"{self._function.__name__}-{self._fingerprint(tensors)}"
        path = cache_folder() / f"{stem}-{self._batch if torch.get_num_threads() > 1 else 'serial'}.pt2"
        return path if self._mode is True or path.exists() else min(path.parent.glob(f"{stem}-*.pt2"), default=path)

    def _load(self, tensors: Sequence[Tensor]) -> Run | None:
        if not self._mode:
            return None
        path = self._path(tensors)
        if path.exists() and not zipfile.is_zipfile(path):  # cut short by a power failure
            path.unlink()
        if self.needs_compiling(*tensors):
            self._build_or_warn(tensors, path)
        if not path.exists():
            return None
        self.is_compiled = True
        index, on_gpu = tensors[0].device.index, tensors[0].is_cuda
        # The public loader would import the whole compiler first, which takes seconds. The flag drops its
        # synchronising of threads, which a CUDA graph cannot capture.
        run = torch._C._aoti.AOTIModelPackageLoader(str(path), "model", on_gpu, 1, -1 if index is None else index).run
        return Replayed(run, self._first_unchanging) if on_gpu else run

    def _build_or_warn(self, tensors: Sequence[Tensor], path: Path) -> None:
        from torch._inductor.exc import InductorError

        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():  # another process may have built it meanwhile
                    self._build(tensors, path)
        except (InductorError, OSError) as error:  # an old compiler, no Python headers, or a cache we cannot write to
            lines = str(error).splitlines()
            cause = next((line for line in lines if "error:" in line), lines[0])
            log.warning("Compiling failed, so PoPT runs eagerly, which is slower: %s", cause[-200:])

    def _fingerprint(self, tensors: Sequence[Tensor]) -> str:
        shapes, kinds = self._shapes(tensors), [(tensor.dtype, tensor.device.type) for tensor in tensors]
        gpu = torch.cuda.get_device_name(tensors[0].device) if tensors[0].is_cuda else None
        processor = sorted(name for name, has in torch.cpu.get_capabilities().items() if has is True)
        small = {"envs": 2, "agents": 3, "phantoms": 5}
        examples = [t.new_zeros([small.get(n, n) for n in shape]) for t, shape in zip(tensors, shapes, strict=True)]  # type: ignore
        work = fingerprint(self._run_eagerly, examples), INDUCTOR_OPTIONS
        facts = work, shapes, kinds, torch.__version__, torch.get_num_threads(), processor, gpu
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]

    def _build(self, tensors: Sequence[Tensor], path: Path) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx

        log.info("Compiling %s, once. Later runs load it from %s.", self._function.__name__, path.parent)
        shapes = self._shapes(tensors)
        examples = tuple(
            tensor.new_zeros([TYPICAL_SIZES[size] if isinstance(size, str) else size for size in shape])
            for tensor, shape in zip(tensors, shapes, strict=True)
        )
        dims = {name: torch.export.Dim(name) for name in TYPICAL_SIZES}
        free = tuple({axis: dims[size] for axis, size in enumerate(shape) if isinstance(size, str)} for shape in shapes)
        chunk = SHORTEST_SHARED_LOOP[self._batch] // torch.get_num_threads()
        options = INDUCTOR_OPTIONS | {"cpp.min_chunk_size": chunk}
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            run = self._run_eagerly
            if not any(free):  # tracing first lets the function use autograd, which export alone does not
                run = make_fx(lambda tensors: self._run_eagerly(tensors), tracing_mode="fake")(examples)
            program = torch.export.export(
                _Traceable(run), examples, dynamic_shapes=(free,), prefer_deferred_runtime_asserts_over_guards=True
            )
            built = str(Path(scratch) / path.name)
            torch._inductor.aoti_compile_and_package(program, package_path=built, inductor_configs=options)
            os.replace(built, path)


class _Traceable(torch.nn.Module):
    def __init__(self, run: Callable[[Sequence[Tensor]], Sequence[Tensor]]) -> None:
        super().__init__()
        self.run = run

    def forward(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self.run(tensors)


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("POPT_CACHE") or caches / "popt")


@functools.cache
def has_compiler() -> bool:
    """Says so, once, if there is none."""
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
    if shutil.which(compiler) is None:
        log.warning("No C++ compiler (%s) was found, so PoPT runs eagerly, which is slower.", compiler)
        return False
    return True
