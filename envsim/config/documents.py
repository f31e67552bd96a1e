"""Reads users' YAML: bounded in size, never running code, with `base:` to build on another file."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from envsim.config.schema import canonical, merge, suggest
from envsim.errors import InputError

MAX_BYTES = 100_000
MAX_DEPTH = 16  # of nesting, and of files that build on files
MAX_VALUES = 20_000  # with aliases expanded

Document = dict[str, Any]


def parse(text: str | bytes) -> Any:
    """YAML as dicts, lists, strings and None. Each setting's type decides later what a string means."""
    remaining = MAX_VALUES

    def plain(node: yaml.Node, depth: int) -> Any:
        nonlocal remaining
        remaining -= 1
        if remaining < 0:
            raise InputError(f"more than {MAX_VALUES:,} values once aliases are expanded")
        _check_depth(depth)
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise InputError(f"line {node.start_mark.line + 1}: tags are not supported")
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            mapping: Document = {}
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode) or canonical(key.value) in mapping:
                    problem = f"duplicate key '{key.value}'" if isinstance(key, yaml.ScalarNode) else "not a key"
                    raise InputError(f"line {key.start_mark.line + 1}: {problem}")
                mapping[canonical(key.value)] = plain(value, depth + 1)
            inherited = mapping.pop("<<", {})
            if not isinstance(inherited, dict):
                raise InputError(f"line {node.start_mark.line + 1}: '<<' takes one alias of a mapping")
            return inherited | mapping
        return None if node.tag.endswith(":null") else node.value

    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):  # composing recurses, so measure the depth first
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            _check_depth(depth)
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        problem = "a tab, where YAML allows only spaces" if r"'\t'" in str(error.problem) else error.problem
        raise InputError(f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {problem}") from None
    except yaml.YAMLError:
        raise InputError("not UTF-8 or UTF-16 text; save it as UTF-8") from None
    return None if root is None else plain(root, 0)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"nested more than {MAX_DEPTH} deep")


def read(path: Path) -> Document:
    """One file, which must hold a mapping."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"larger than {MAX_BYTES:,} bytes")
        document = parse(content)
        if not isinstance(document, dict):
            raise InputError("expected 'key: value' lines" + ", but it is empty" * (document is None))
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    return document


def preset_names(presets: Path) -> list[str]:
    return sorted(path.stem for path in presets.glob("*.yaml"))


def locate(source: str | os.PathLike[str], presets: Path, folder: Path = Path()) -> Path:
    """The file that a preset's name or a path from `folder` stands for."""
    names = preset_names(presets)
    if canonical(source) in names:
        return presets / f"{canonical(source)}.yaml"
    path = folder / Path(source).expanduser()
    if not path.exists() or path.is_dir():
        raise InputError(f"'{source}' is neither a file nor a preset. {suggest(str(source), names)}")
    return path


def resolve(
    given: Any,
    presets: Path,
    folder: Path = Path(),
    expand: Callable[[Document, Path], Document] = lambda document, _: document,
    depth: int = 0,
) -> Document:
    """A name, a path or a mapping, laid over its chain of bases.

    `expand` sees each document with its folder, to resolve the paths inside it.
    """
    if depth > MAX_DEPTH:
        raise InputError(f"'base' leads through more than {MAX_DEPTH} files; does a file build on itself?")
    if isinstance(given, str | os.PathLike):
        path = locate(given, presets, folder)
        given, folder = read(path), path.parent
    if not isinstance(given, dict):
        raise InputError(f"expected a preset's name, a file or 'key: value' settings, not {given!r}")
    if "base" in given and given["base"] is None:
        raise InputError("'base' needs a preset's name or a file after it")
    own = expand({key: value for key, value in given.items() if key != "base"}, folder)
    base = resolve(given["base"], presets, folder, expand, depth + 1) if "base" in given else {}
    return merge(base, own)
