"""What a run records beside its settings: when and where it trained, and with what code."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from envsim import registry
from envsim.config.schema import Section, section
from envsim.errors import InputError
from experiments.source_code import digest_of_definition, digest_of_tree

UNRECORDED = "unrecorded"


@section
class OwnCode(Section):
    """A function or class of the user's. It is only named, and never loaded from here."""

    name: str
    digest: str | None = None
    """Of its source, where Python has that."""
    file: str | None = None
    """That registered it."""

    @property
    def advice(self) -> str:
        return f"Add --code {Path(self.file).name}" if self.file else "Pass that again, in a trainer, from Python"


@section
class Origin(Section):
    time: float = 0.0
    """When it last began or resumed, in seconds since 1970."""
    folder: str | None = None
    """Where it did so, which tells it from its copies."""
    in_study: bool = False
    code: tuple[str, ...] = (UNRECORDED,)
    """In a study: a digest of each version of PoPT's code that has trained it, in order."""
    own_code: dict[str, OwnCode] | None = None
    """By role: reward, observation or teacher, from Python; or as "reward NAME", if it was registered. Releases up to
    0.2.0 did not record it."""

    def check_registered(self, action: str, kinds: Collection[str] = get_args(registry.Kind)) -> None:
        """Names the code of these kinds that the run had, and that nobody has registered."""
        for role, code in (self.own_code or {}).items():
            kind, _, name = role.partition(" ")
            if name and kind in kinds and (kind, name) not in registry.ENTRIES:
                raise InputError(f"cannot {action}: it was trained with your {kind} '{name}'. {code.advice}")

    def check_repeatable(self, action: str) -> None:
        """From its config alone, which names what was registered, and not what was passed from Python."""
        self.check_registered(action)
        self.check_own_code({role: code for role, code in (self.own_code or {}).items() if " " in role}, action)

    def check_own_code(self, given: Mapping[str, OwnCode], action: str) -> None:
        """Refuses to go on without the user's code that the run had, or with any that it had not."""
        if self.own_code is None:
            return
        for role in sorted({*self.own_code, *given}):
            had, has, role = self.own_code.get(role), given.get(role), role.partition(" ")[0]
            if had is None:
                problem = f"it was trained with no {role} of your own"
            elif has is None or has.name != had.name:
                problem = f"it was trained with your {role} '{had.name}'. {had.advice}"
            elif had.digest and has.digest and had.digest != has.digest:
                problem = f"your {role} '{had.name}' has been edited since"
            else:
                continue
            raise InputError(f"cannot {action}: {problem}")


def registered_code(names: Iterable[tuple[registry.Kind, str]]) -> dict[str, OwnCode]:
    """By role. The digest also covers what a definition uses of the rest of its file."""
    found = {}
    for kind, name in names:
        registry.look_up(kind, name, {})
        definition = registry.ENTRIES[kind, name].definition
        file = getattr(inspect.getmodule(definition), "__file__", None)
        if file and Path(file).is_file():
            code = OwnCode(name, digest_of_definition(Path(file), definition.__qualname__.partition(".")[0]), file)
        else:
            code = OwnCode(name, own_code(definition).digest)
        found[f"{kind} {name}"] = code
    return found


def own_code(function: Callable[..., Any]) -> OwnCode:
    """Without its module, whose name depends on how a script is started."""
    while isinstance(function, functools.partial):
        function = function.func
    defined: Any = function if hasattr(function, "__name__") else type(function)
    if defined.__name__ == "<lambda>":  # its source would be the whole line that it stands in
        return OwnCode(defined.__name__)
    try:
        return OwnCode(defined.__name__, digest_of_tree(ast.parse(textwrap.dedent(inspect.getsource(defined)))))
    except OSError, TypeError, SyntaxError:  # typed at a prompt, or built in
        return OwnCode(defined.__name__)
