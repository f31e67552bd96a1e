"""A batched 2D rigid-body simulator of robots that push a payload."""

import importlib
from typing import TYPE_CHECKING, Any

from envsim.config.loading import load_task
from envsim.config.task import Task
from envsim.errors import InputError

if TYPE_CHECKING:
    from envsim.env import Env, Extras, Step, make_env

__all__ = ["Env", "Extras", "InputError", "Step", "Task", "load_task", "make_env"]


def __getattr__(name: str) -> Any:
    """Imports torch only on first use, so that `popt --help` and bad settings are answered at once."""
    if name not in __all__:
        raise AttributeError(f"module 'envsim' has no attribute '{name}'")
    return getattr(importlib.import_module("envsim.env"), name)
