"""Operations that change nothing in a result, but decide how it is laid out in loops and in memory."""

import contextlib
import contextvars
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from envsim.compile import torch_internals
from envsim.compile.torch_internals import tree_flatten, tree_unflatten

EAGER_SLICE = 2**18  # elements
LONGEST_UNROLLED = 8
FEWEST_FOR_MATMUL = 5  # outputs


_rehearsing = contextvars.ContextVar("rehearsing", default=False)


@contextlib.contextmanager
def as_if_compiling() -> Iterator[None]:
    """Eager code then does all that a build would hold: each loop's body once, and both sides of each branch."""
    token = _rehearsing.set(True)
    try:
        yield
    finally:
        _rehearsing.reset(token)


def _is_traced() -> bool:
    return _rehearsing.get() or torch.compiler.is_compiling()


class Table(NamedTuple):
    """A tensor that is too large to copy, as `repeat` would."""

    entries: Tensor


def repeat[Carried, Given](
    body: Callable[[Carried, Given], Carried],
    times: Tensor,
    carried: Carried,
    given: Given,
    unfinished: Callable[[Carried], Tensor] | None = None,
) -> Carried:
    """Does `carried = body(carried, given)` again and again. Compiled, the body is built only once.

    `times` is a scalar on the CPU, so that counting never waits for a GPU. The body may use no tensor but those in
    these two trees. It must change nothing once nothing is `unfinished`: a CPU then stops early.
    """
    if not _tensors(carried)[0][0].is_cpu:
        unfinished = None
    if not torch.compiler.is_compiling():
        for _ in range(1 if _rehearsing.get() else int(times)):
            carried = body(carried, given)
            if unfinished and not unfinished(carried).any():
                break
        return carried

    shapes = _shape_names(_tensors(carried)[0])  # once, since the body may find that two symbols are one size
    start, unstack_carried = _stacked(carried, shapes=shapes)
    operands, unstack_given = _stacked(given, squeeze=True)

    def once(left: Tensor, *stacks: Tensor) -> tuple[Tensor, ...]:
        following = body(unstack_carried(stacks[: len(start)]), unstack_given(stacks[len(start) :]))
        left = torch.where(unfinished(following).any(), left - 1, 0) if unfinished else left - 1
        return left, *_stacked(following, shapes=shapes)[0]

    return unstack_carried(torch_internals.while_loop(lambda left, *_: left > 0, once, (times, *start), operands)[1:])


def switch[Given](is_on: Tensor, body: Callable[[Given, bool], Tensor], given: Given) -> Tensor:
    """`body(given, is_on)`, for a flag on the CPU. One build holds both cases."""
    if not torch.compiler.is_compiling():
        return body(given, False) + body(given, True) if _rehearsing.get() else body(given, bool(is_on))
    operands, rebuild = _tensors(given)

    def case(value: bool) -> Callable:
        return lambda *tensors: (body(rebuild(tensors), value),)

    return torch_internals.cond(is_on, case(True), case(False), operands)[0]


def _tensors[Given](tree: Given) -> tuple[tuple[Tensor, ...], Callable[[Sequence[Tensor]], Given]]:
    """The tensors in a tree, and a function that puts others in their places."""
    leaves, structure = tree_flatten(tree)

    def rebuild(tensors: Sequence[Tensor]) -> Any:
        others = iter(tensors)
        return tree_unflatten([next(others) if isinstance(leaf, Tensor) else leaf for leaf in leaves], structure)

    return tuple(leaf for leaf in leaves if isinstance(leaf, Tensor)), rebuild


def _stacked[Given](
    tree: Given, squeeze: bool = False, shapes: Sequence[str] = ()
) -> tuple[tuple[Tensor, ...], Callable[[Sequence[Tensor]], Given]]:
    """Likewise, with the tensors of each shape in one stack. A loop's operands must not share memory."""
    leaves, structure = tree_flatten(tree, lambda node: isinstance(node, Table))
    tables = [leaf.entries for leaf in leaves if isinstance(leaf, Table)]
    tensors = tuple(leaf for leaf in leaves if isinstance(leaf, Tensor))
    leading = [_leading_ones(tensor) if squeeze else 0 for tensor in tensors]  # without these, more shapes are alike
    tensors = tuple(tensor[(0,) * ones] if ones else tensor for tensor, ones in zip(tensors, leading, strict=True))
    shapes = shapes or _shape_names(tensors)
    groups = {shape: [t for t, own in zip(tensors, shapes, strict=True) if own == shape] for shape in shapes}

    def unstack(stacks: Sequence[Tensor]) -> Given:
        rows = {shape: iter(to_rows(stack)) for shape, stack in zip(groups, stacks, strict=False)}
        unstacked = (
            next(rows[shape])[(None,) * ones] if ones else next(rows[shape])
            for shape, ones in zip(shapes, leading, strict=True)
        )
        whole = map(Table, stacks[len(groups) :])
        others = (
            next(whole if isinstance(leaf, Table) else unstacked) if isinstance(leaf, Tensor | Table) else leaf
            for leaf in leaves
        )
        return tree_unflatten(list(others), structure)

    return (*(from_rows(group) for group in groups.values()), *tables), unstack


def _shape_names(tensors: Sequence[Tensor]) -> list[str]:
    return [f"{tensor.dtype} {tensor.shape}" for tensor in tensors]  # symbolic sizes cannot be hashed


def _leading_ones(tensor: Tensor) -> int:
    return len([*itertools.takewhile(lambda size: isinstance(size, int) and size == 1, tensor.shape)])


def to_rows(stack: Tensor) -> tuple[Tensor, ...]:
    """`unbind`, in a way that `from_rows` can undo without a copy."""
    rows = stack.unbind()
    if torch.compiler.is_compiling():
        vars(rows[0])["_stack"] = stack, rows[1:]
    return rows


def from_rows(rows: Sequence[Tensor]) -> Tensor:
    stack, others = vars(rows[0]).get("_stack", (None, ()))
    is_unchanged = stack is not None and [*map(id, others)] == [*map(id, rows[1:])]
    return stack if is_unchanged else torch.stack(list(rows))


def materialise(values: Tensor) -> Tensor:
    """The same values. The compiler keeps them in memory, where it might have worked them out again at each use."""
    values = values.contiguous()
    if not _is_traced() or torch.onnx.is_in_onnx_export():
        return values
    return values.as_strided(values.shape, values.stride())


def least(values: Tensor) -> Tensor:
    """Along the first axis. Compiled, a short one is unrolled, so that it joins the loop around it."""
    return functools.reduce(torch.minimum, values.unbind()) if _unrolls(values) else values.amin(0)


def greatest(values: Tensor) -> Tensor:
    """See `least`."""
    return functools.reduce(torch.maximum, values.unbind()) if _unrolls(values) else values.amax(0)


def _unrolls(values: Tensor) -> bool:
    return _is_traced() and len(values) <= LONGEST_UNROLLED


def linear(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Compiled, a layer with very few outputs joins the loops around it, which costs less than setting up a matmul."""
    if not _is_traced() or torch.onnx.is_in_onnx_export() or len(weight) >= FEWEST_FOR_MATMUL:
        return torch.nn.functional.linear(values, weight, bias)
    outputs = [(values.float() * row).sum(-1) for row in weight.float().unbind()]
    return (torch.stack(outputs, -1) + bias).to(values.dtype)


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`. Compiled code does not check the index, which must lie in the table."""
    if torch.onnx.is_in_onnx_export():
        return table[index.long()]
    return torch_internals.unchecked_index(table, index) if _is_traced() else table[index]


def never(happens: Callable[[], Tensor]) -> bool:
    """Whether work that is idle unless something `happens` can be left out.

    In a small eager batch a look costs less than the work. Compiled code does not branch, and a GPU is not waited for.
    """
    return not _is_traced() and (where := happens()).is_cpu and not where.any()


def at_least(chosen: Tensor) -> Tensor:
    """Indices that cover all where `chosen` is true. A GPU is not waited for, so there they cover everything."""
    return chosen.nonzero()[:, 0] if chosen.is_cpu else torch.arange(len(chosen), device=chosen.device)


def at_least_negative(rows: Tensor) -> Tensor:
    """Likewise of the flattened `rows`, few of which are negative. Whole columns are searched first, by sign bits."""
    if not rows.is_cpu:
        return torch.arange(rows.numel(), device=rows.device)
    columns = materialise(functools.reduce(operator.or_, rows.view(torch.int32).unbind()) >> 31).nonzero()[:, 0]
    torch_internals.promise(columns.shape[0] < 2**40)  # or the compiler's bound on a multiple of it overflows
    column, row = (rows.T[columns].view(torch.int32) >> 31).nonzero().unbind(1)
    return row * rows.shape[1] + columns[column]


def slices(count: int, elements_each: int) -> list[slice]:
    """Parts of an axis to work through in turn. Eagerly there are several, to keep intermediates small."""
    size = count if _is_traced() else max(1, EAGER_SLICE // elements_each)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
