"""Takes needless tensors out of the code that Inductor writes to call its kernels.

That code makes a tensor for each row of a stack, and for each operand of a loop in every round, although a kernel only
takes its address. In a small batch, making and freeing them is a third of the step.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_VIEW = r"wrap_with_raii_handle_if_needed\(reinterpret_tensor_wrapper\((?P<base>\w+), \d+, \w+, \w+, (?P<offset>.+)\)\)"
_OPERAND = (
    r"AtenTensorHandle (?P<name>\w+)_handle;\s+"
    r"AOTI_TORCH_ERROR_CODE_CHECK\(aoti_torch_assign_tensors_out\({}, &(?P=name)_handle\)\);\s+"
    r"RAIIAtenTensorHandle (?P=name)\((?P=name)_handle\);"
)
DECLARATIONS = rf"auto (?P<name>\w+) = {_VIEW};  // alias", _OPERAND.format(_VIEW), _OPERAND.format(r"(?P<base>\w+)")


class View(NamedTuple):
    declaration: str
    name: str
    base: str
    offset: str  # in elements


def views_as_addresses(code: str) -> str:
    """The same C++, in which kernels are given an address within the base wherever a view served nothing else."""
    for view in reversed([*_views(code)]):  # a view of a view first, which may leave that one idle too
        before, _, after = code.partition(view.declaration)
        address, release = f"({view.name}.data_ptr())", f" {view.name}.reset();"
        if _is_only_an_address(view, after, address, release):
            code = before + after.replace(release, "").replace(address, f"({view.base}.data_ptr()) + ({view.offset})")
    return code


def _views(code: str) -> Iterator[View]:
    found = (match for pattern in DECLARATIONS for match in re.finditer(pattern, code))
    for match in sorted(found, key=re.Match.start):
        yield View(match[0], match["name"], match["base"], match.groupdict().get("offset", "0"))


def _is_only_an_address(view: View, after: str, address: str, release: str) -> bool:
    """A view also keeps its memory alive, so the base must be left alone until the view's last use."""
    while_used, _, _ = after.rpartition(address)
    has_other_use = re.search(rf"\b{view.name}\b", after.replace(address, "").replace(release, ""))
    base_is_released = re.search(rf"\b{view.base}(\.reset\(|\.release\(| = )|std::move\({view.base}\)", while_used)
    return not has_other_use and not base_is_released
