"""Names code by what it says. Comments, docstrings and layout do not count, nor do modules that it never imports."""

import ast
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = "envsim", "ippo", "heuristics", "experiments"
NOT_FOLLOWED = (
    "ippo.learners",  # these two list every method; callers name the ones in use
    "ippo.encoders",
    "envsim.config.loading",  # settings count by their values, however they were read
    "experiments.warm_start",
    "ippo.memory",  # it only refuses
)


def digest(content: object) -> str:
    """Of plain values."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def digest_of_tree(tree: ast.AST) -> str:
    return digest(ast.unparse(_WithoutDocstrings().visit(tree)))


def digest_of_definition(file: Path, name: str) -> str:
    """Of the statements of a file that set a name, and of those that set the names in them, and so on."""
    statements, names, used = ast.parse(file.read_bytes(), file).body, {name}, []
    while more := [each for each in statements if each not in used and _names_set_by(each) & names]:
        used += more
        names |= {node.id for each in more for node in ast.walk(each) if isinstance(node, ast.Name)}
    return digest_of_tree(ast.Module([each for each in statements if each in used], []))


def _names_set_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


@dataclass(frozen=True)
class _Module:
    digest: str
    imports: frozenset[str]


class SourceTree:
    """PoPT's modules as they lie on the disk. Each is read once."""

    def __init__(self, root: Path = ROOT) -> None:
        self._root = root
        self._modules: dict[str, _Module] = {}

    def digest(self, *modules: str) -> str:
        """Of these modules and of all that they import."""
        found: dict[str, str] = {}
        waiting = {name for name in modules if self._file(name)}
        while waiting:
            name = waiting.pop()
            module = self._read(name)
            found[name] = module.digest
            waiting |= module.imports - found.keys()
        return digest(found)

    def _read(self, name: str) -> _Module:
        if name not in self._modules:
            path = self._file(name)
            assert path is not None
            tree = ast.parse(path.read_bytes(), path)
            package = path.parent.relative_to(self._root).parts
            imports = {other for other in _imports(tree, package) if other not in NOT_FOLLOWED and self._file(other)}
            self._modules[name] = _Module(digest_of_tree(tree), frozenset(imports))
        return self._modules[name]

    def _file(self, name: str) -> Path | None:
        if name.partition(".")[0] not in PACKAGES:
            return None
        stem = self._root.joinpath(*name.split("."))
        return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


def _imports(tree: ast.AST, package: tuple[str, ...]) -> Iterator[str]:
    """Every name that may be a module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else ()
            source = ".".join(filter(None, [*parents, node.module]))
            yield source
            yield from (f"{source}.{alias.name}" for alias in node.names)
