"""Reads users' YAML: bounded in size, never running code, with `base:` to build on another file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from envsim.config.schema import canonical, flatten
from envsim.errors import InputError, suggest

MAX_BYTES = 100_000
MAX_DEPTH = 16  # of nesting, and of files that build on files
MAX_VALUES = 20_000  # with aliases expanded

Document = dict[str, Any]


class File(NamedTuple):
    content: Document  # without `base`
    folder: Path  # that the paths in it start from
    is_preset: bool
    path: Path | None  # None for a mapping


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
            return plain_mapping(node, depth)
        return None if node.tag.endswith(":null") else node.value

    def plain_mapping(node: yaml.MappingNode, depth: int) -> Document:
        mapping: Document = {}
        paths: set[str] = set()
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"line {line}: not a key")
            name = canonical(key.value)
            if name.count(".") > MAX_DEPTH:
                raise InputError(f"line {line}: nested more than {MAX_DEPTH} deep")
            if name in mapping:
                raise InputError(f"line {line}: duplicate key '{key.value}'")
            mapping[name] = plain(value, depth + 1)
            own_paths = flatten({name: mapping[name]}).keys()
            if repeated := paths & own_paths:
                raise InputError(f"line {line}: duplicate key '{min(repeated)}', given both dotted and nested")
            paths.update(own_paths)
        inherited = mapping.pop("<<", {})
        if not isinstance(inherited, dict):
            raise InputError(f"line {node.start_mark.line + 1}: '<<' takes one alias of a mapping")
        # Its own keys come last, so that they win however they are spelt.
        return {name: value for name, value in inherited.items() if name not in mapping} | mapping

    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):  # composing recurses, so measure the depth first
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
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
        if document is None:
            raise InputError("expected 'key: value' lines, but it is empty")
        if not isinstance(document, dict):
            raise InputError("expected 'key: value' lines")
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


def with_bases(given: Any, presets: Path, folder: Path = Path(), depth: int = 0) -> list[File]:
    """A name, a path or a mapping, after the chain of files that it builds on."""
    if depth > MAX_DEPTH:
        raise InputError(f"'base' leads through more than {MAX_DEPTH} files; does a file build on itself?")
    is_preset, path = False, None
    if isinstance(given, str | os.PathLike):
        path = locate(given, presets, folder)
        given, folder, is_preset = read(path), path.parent, path.parent == presets
    if not isinstance(given, Mapping):
        raise InputError(f"expected a preset's name, a file or 'key: value' settings, not {given!r}")
    if "base" in given and given["base"] is None:
        raise InputError("'base' needs a preset's name or a file after it")
    bases = with_bases(given["base"], presets, folder, depth + 1) if "base" in given else []
    return [*bases, File({key: value for key, value in given.items() if key != "base"}, folder, is_preset, path)]
