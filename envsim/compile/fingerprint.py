"""Names a computation by what it does, so that a build is never reused for code or settings that have changed."""

import hashlib
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from envsim.compile.hints import as_if_compiling
from envsim.compile.torch_internals import OperationHook, tree_leaves, tree_map_only


def fingerprint(function: Callable[[Sequence[Tensor]], Sequence[Tensor]], examples: Sequence[Tensor]) -> str:
    """Runs the function once, and digests each operation with its constants and with where its operands came from."""
    with as_if_compiling(), _Recorder(examples) as recorder:
        results = function(examples)
    recorder.note("return", results)
    return recorder.digest.hexdigest()


class _Recorder(OperationHook):
    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.digest = hashlib.sha256()
        # Weak, or all intermediates would be held at once.
        self._numbers, self._count = WeakIdKeyDictionary(), itertools.count()
        self._number(inputs)

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.note(str(operation), (args, kwargs))
        results = operation(*args, **(kwargs or {}))
        self._number(results)
        return results

    def note(self, name: str, operands: Any) -> None:
        self.digest.update(json.dumps([name, tree_map_only(Tensor, self._name, operands)], default=str).encode())

    def _number(self, results: Any) -> None:
        for tensor in tree_leaves(results):
            if isinstance(tensor, Tensor) and tensor not in self._numbers:
                self._numbers[tensor] = next(self._count)

    def _name(self, tensor: Tensor) -> str:
        """A tensor that is neither an input nor a result is a constant, which the build holds."""
        if tensor in self._numbers:
            return f"%{self._numbers[tensor]}"
        content = tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()
        return f"{tensor.dtype}{list(tensor.shape)}{hashlib.sha256(content).hexdigest()}"
