"""Operations that change nothing in a result, but decide how it is laid out in loops and in memory."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

EAGER_SLICE = 2**20  # elements

Named = dict[str, Tensor]

_rehearsing = contextvars.ContextVar("rehearsing", default=False)


@contextlib.contextmanager
def as_if_compiling() -> Iterator[None]:
    """Eager code then does all that compiled code would, with each loop's body once."""
    token = _rehearsing.set(True)
    try:
        yield
    finally:
        _rehearsing.reset(token)


def repeat(body: Callable[[Named], Named], times: Tensor, carried: Named, given: Named) -> Named:
    """Updates `carried` with `body(carried | given)`, again and again. Compiled, the body is built only once.

    `times` is a scalar on the CPU, so that counting never waits for a GPU.
    """
    names = [*carried, *given]

    def once(left: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        updated = body(dict(zip(names, tensors, strict=True)))
        return left - 1, *(updated[name] for name in carried)

    state = times, *carried.values()
    if torch.compiler.is_compiling():
        state = torch.ops.higher_order.while_loop(lambda left, *_: left > 0, once, state, tuple(given.values()))
    else:
        for _ in range(1 if _rehearsing.get() else int(times)):
            state = once(*state, *given.values())
    return dict(zip(carried, state[1:], strict=True))


def stored(values: Tensor) -> Tensor:
    """The same values. The compiler keeps them in memory, where it might have worked them out again at each use."""
    if not torch.compiler.is_compiling() or torch.onnx.is_in_onnx_export():
        return values.contiguous()
    values = values.contiguous()
    return values.as_strided(values.shape, values.stride())


def never(happens: Callable[[], Tensor]) -> bool:
    """Whether work that is idle unless something `happens` can be left out.

    In a small eager batch a look costs less than the work. Compiled code does not branch, and a GPU is not waited for.
    """
    return not (torch.compiler.is_compiling() or _rehearsing.get()) and (where := happens()).is_cpu and not where.any()


def env_major(rows: Sequence[Tensor]) -> Tensor:
    """Rows [bodies, ..., envs] as one table [envs, bodies, rows, ...], by a single transposition in tiles."""
    bodies, *middle, envs = rows[0].shape
    table = torch.stack([row.reshape(-1, envs) for row in rows]).view(len(rows), bodies, -1, envs).transpose(0, 1)
    return stored(table.permute(3, 0, 1, 2)).view(envs, bodies, len(rows), *middle)


def in_slices(function: Callable[[Tensor], Tensor], rows: Tensor, work_per_row: int) -> Tensor:
    """`function(rows)`, whose rows are independent. Eagerly, a slice at a time, to keep its intermediates small."""
    if torch.compiler.is_compiling():
        return function(rows)
    return torch.cat([function(some) for some in rows.split(max(1, EAGER_SLICE // work_per_row))])
