"""import-linter sees no further into torch than its top level, and no attributes."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PRIVATE = re.compile(r"torch(\.\w+)*\.(_(?!_)\w+|ops\.higher_order|fx\.experimental)")


def private_names(path):
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names.append(ast.unparse(node))
    return [name for name in names if PRIVATE.match(name)]


def test_private_torch_names_live_in_one_file():
    sources = [path for top in ("envsim", "ippo", "heuristics", "experiments") for path in (ROOT / top).rglob("*.py")]
    assert [path for path in sources if private_names(path)] == [ROOT / "envsim/compile/torch_internals.py"]
