"""Every private name of torch that PoPT uses. When a new torch breaks something, it is likely here."""

import contextlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import register_pytree_node, tree_flatten, tree_leaves, tree_map, tree_map_only, tree_unflatten

from envsim.compile.views import views_as_addresses

__all__ = ["register_pytree_node", "tree_flatten", "tree_leaves", "tree_map", "tree_map_only", "tree_unflatten"]

TUNED_FOR = "2.16."
"""The patches that only make a CPU's build faster are checked against this torch, and left out with others."""

Run = Callable[[list[Tensor]], Sequence[Tensor]]


class OperationHook(TorchDispatchMode):
    """Within it, a subclass's `__torch_dispatch__` sees every operation."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import the whole compiler


def while_loop(goes_on: Callable, body: Callable, carried: tuple, given: tuple) -> tuple[Tensor, ...]:
    """The operator itself: the public function traces with Dynamo, which cannot follow `Vec`'s arithmetic."""
    return torch.ops.higher_order.while_loop(goes_on, body, carried, given)


def cond(condition: Tensor, if_true: Callable, if_false: Callable, given: tuple) -> tuple[Tensor, ...]:
    return torch.ops.higher_order.cond(condition, if_true, if_false, given)


def promise(condition: bool) -> None:
    """Tells the compiler a fact about a size that depends on data."""
    torch._check(condition)


def unchecked_index(table: Tensor, index: Tensor) -> Tensor:
    """Of all the ways to index, only this one neither checks bounds nor wraps a negative index."""
    return torch.ops.aten._unsafe_masked_index(table, torch.ones_like(index, dtype=torch.bool), [index], 0)


def copy_all(targets: list[Tensor], sources: list[Tensor]) -> None:
    torch._foreach_copy_(targets, sources)


def clone_all(tensors: Sequence[Tensor]) -> list[Tensor]:
    """On a GPU, one launch serves all those of float32."""
    floats = [tensor for tensor in tensors if tensor.dtype is torch.float32]
    clones = iter(torch._foreach_mul(floats, 1) if floats else ())
    return [next(clones) if tensor.dtype is torch.float32 else tensor.clone() for tensor in tensors]


def in_place_edits(tensors: Iterable[Tensor]) -> int:
    """How often these tensors, or views of them, have been written to."""
    return sum([tensor._version for tensor in tensors])


def load_package(path: Path, device: torch.device) -> Run:
    """The public loader would import the whole compiler first, which takes seconds."""
    single_threaded = device.type == "cuda"  # drops a lock that a CUDA graph cannot capture
    index = -1 if device.index is None else device.index
    return torch._C._aoti.AOTIModelPackageLoader(str(path), "model", single_threaded, 1, index).run


def build_package(
    program: torch.export.ExportedProgram, path: Path, options: Mapping[str, Any], is_cpu: bool, has_envs_last: bool
) -> None:
    """`path` lies in a scratch folder."""
    from torch._inductor import aoti_compile_and_package, config

    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # it warns that a CPU is no GPU
    known = options.keys() & config.get_config_copy().keys()  # they only tune, and they come and go between releases

    patches: list[contextlib.AbstractContextManager] = [_library_folders_without_spaces(path.parent)]
    if is_cpu and torch.__version__.startswith(TUNED_FOR):
        patches += [_without_alias_checks(), _inline_vector_operations()]
        patches += [_hardware_gathers(), _look_ups_in_program_order()]
        patches += [_scratch_buffers_outside_loops(), _views_as_addresses()]
        patches += [_batch_loop_outermost(), _vectors_along_the_batch()] if has_envs_last else []
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        aoti_compile_and_package(program, package_path=str(path), inductor_configs={k: options[k] for k in known})


def trace(function: Callable[[Sequence[Tensor]], Sequence[Tensor]], examples: Sequence[Tensor]) -> Callable:
    """The function as a flat list of operations, with those of any backward pass among them."""
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(lambda tensors: function(tensors), tracing_mode="fake")(examples)


def _without_alias_checks() -> contextlib.AbstractContextManager:
    """Our branches are pure, and checking that traces each of them twice more."""
    return mock.patch("torch._higher_order_ops.utils._check_alias_and_mutation")


def _scratch_buffers_outside_loops() -> contextlib.AbstractContextManager:
    """Inductor allocates a loop's intermediates in every round, which in a small batch costs more than the round."""
    from torch._inductor.codegen.cpp_wrapper_cpu import CppWrapperCpu
    from torch._inductor.codegen.wrapper import AllocateLine, FreeIfNotReusedLine

    write = CppWrapperCpu.codegen_while_loop

    def hoisted(wrapper: Any, loop: Any, *options: Any) -> None:
        start = len(wrapper.lines)
        write(wrapper, loop, *options)
        lines = wrapper.lines[start:]
        kept = {*loop.cond_subgraph.graph.get_output_names(), *loop.body_subgraph.graph.get_output_names()}
        before = [line for line in lines if isinstance(line, AllocateLine) and line.node.get_name() not in kept]
        scratch = {line.node.get_name() for line in before}
        after = [line for line in lines if isinstance(line, FreeIfNotReusedLine) and line.node.get_name() in scratch]
        moved = {id(line) for line in before + after}
        wrapper.lines[start:] = [*before, *(line for line in lines if id(line) not in moved), *after]
        for line in before + after:  # its place in the outer graph, for the planning of memory
            line.__post_init__()

    return mock.patch.object(CppWrapperCpu, "codegen_while_loop", hoisted)


def _batch_loop_outermost() -> contextlib.AbstractContextManager:
    """Inductor puts the loop along memory innermost. Outermost, it gives each thread its own envs, and loops fuse.

    A long loop, such as that over rays, stays outside it, or each env's results would be scattered over the memory.
    """
    from torch._inductor import ir, scheduler

    def rotated(strides: Any, sizes: Any, *rest: Any, pick: Callable = scheduler.pick_loop_order) -> list[int]:
        order = pick(strides, sizes, *rest)  # innermost first
        return order if any(size.is_number and size > 16 for size in sizes) else order[1:] + order[:1]

    reorder = mock.patch.object(scheduler, "pick_loop_order", rotated)(ir.ComputedBuffer._apply_loop_reordering)
    return mock.patch.object(ir.ComputedBuffer, "_apply_loop_reordering", staticmethod(reorder))


def _vectors_along_the_batch() -> contextlib.AbstractContextManager:
    """Inductor may vectorise along a table that all envs share, and must then add up the lanes for each env."""
    from torch._inductor.codegen.cpp import TilingSelect
    from torch._inductor.virtualized import V

    def longest_loop(_: Any, bodies: Any, loops: Any, lanes: int) -> list[int]:
        plain, reducing = max(loops, key=lambda sizes: len(sizes[1]))
        if plain and not reducing and plain[-1].is_number and plain[-1] > lanes:  # laid out that way on purpose
            return [len(plain) - 1]
        lengths = [V.graph.sizevars.optimization_hint(size) for size in (*plain, *reducing)]
        return [lengths.index(max(lengths)) if lengths else -1]

    return mock.patch.object(TilingSelect, "_select_tiling_indices", longest_loop)


def _inline_vector_operations() -> contextlib.AbstractContextManager:
    """Inductor reads floats as integers one lane at a time. Its copysign is a call, which spills every register."""
    from torch._inductor.codegen.cpp import DTYPE_TO_CPP, CppVecOverrides

    def to_dtype_bitcast(value: Any, dtype: torch.dtype, src_dtype: torch.dtype) -> str:
        return f"at::vec::cast<{DTYPE_TO_CPP[dtype]}>({value})"

    def copysign(value: Any, sign: Any) -> str:
        return f"{value}.abs() | ({sign} ^ {sign}.abs())"

    return mock.patch.multiple(
        CppVecOverrides, to_dtype_bitcast=staticmethod(to_dtype_bitcast), copysign=staticmethod(copysign)
    )


def _hardware_gathers() -> contextlib.AbstractContextManager:
    """Inductor looks up a table one lane at a time, which takes three times as long as the instruction for it."""
    from torch._inductor.codegen.cpp import DTYPE_TO_CPP, CppVecKernel, cexpr_index

    by_lane = CppVecKernel._load_or_store_non_contiguous

    def load(kernel: Any, table: Any, index: Any, dtype: torch.dtype, *storing: Any, **options: Any) -> Any:
        indices = [each for symbol in index.free_symbols if (each := kernel.cse.varname_map.get(symbol.name))]
        lanes = indices[0] if len(indices) == 1 and indices[0].is_vec and indices[0].dtype == torch.int32 else None
        is_masked = kernel._load_mask is not None and kernel._load_mask.is_vec
        if storing or options or table is None or lanes is None or is_masked or dtype.itemsize != 4:
            return by_lane(kernel, table, index, dtype, *storing, **options)
        first = index - next(symbol for symbol in index.free_symbols if symbol.name == lanes.name)
        if first.free_symbols & {*kernel.itervars, *(s for s in index.free_symbols if s.name == lanes.name)}:
            return by_lane(kernel, table, index, dtype)
        used = f"decltype({lanes})::set(0, {lanes}, {cexpr_index(kernel.num_elems)})" if kernel.tail_size else lanes
        gathered = f"at::vec::gather<4>(reinterpret_cast<const float*>({table} + {cexpr_index(first)}), {used})"
        result = kernel.cse.generate(kernel.loads, f"at::vec::cast<{DTYPE_TO_CPP[dtype]}>({gathered})", dtype=dtype)
        result.is_vec = True
        return result

    return mock.patch.object(CppVecKernel, "_load_or_store_non_contiguous", load)


def _look_ups_in_program_order() -> contextlib.AbstractContextManager:
    """Fusion sorts a loop's body into chains of dependent operations, and the processor then waits for each look-up."""
    from torch._inductor.codegen.cpp import CppKernelProxy

    write = CppKernelProxy.codegen_nodes

    def in_order(proxy: Any, nodes: list[Any]) -> None:
        looks_up = any(read.is_indirect() for node in nodes for read in node.read_writes.reads)
        write(proxy, sorted(nodes, key=lambda node: node.min_order) if looks_up else nodes)

    return mock.patch.object(CppKernelProxy, "codegen_nodes", in_order)


def _views_as_addresses() -> contextlib.AbstractContextManager:
    from torch._inductor.codegen.cpp_wrapper_cpu import CppWrapperCpu

    write = CppWrapperCpu.generate

    def shortened(wrapper: Any, *options: Any) -> tuple[Any, Any]:
        calls, kernels = write(wrapper, *options)
        calls.value = views_as_addresses(calls.value)
        return calls, kernels

    return mock.patch.object(CppWrapperCpu, "generate", shortened)


@contextlib.contextmanager
def _library_folders_without_spaces(scratch: Path) -> Iterator[None]:
    """Inductor splits its linker's command at spaces, so it is given links to the folders that hold any."""
    from torch._inductor.cpp_builder import BuildOptionsBase

    def linked(folder: str) -> str:
        if not re.search(r"""[\s'"\\]""", folder):
            return folder
        link = scratch / re.sub(r"\W", "_", folder)[-200:]
        if not link.is_symlink():
            link.symlink_to(folder)
        return str(link)

    folders = BuildOptionsBase.get_libraries_dirs
    with mock.patch.object(BuildOptionsBase, "get_libraries_dirs", lambda self: [*map(linked, folders(self))]):
        yield
