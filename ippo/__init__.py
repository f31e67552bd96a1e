"""Learning: PPO, and the other learners beside it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ippo.io.checkpoints import load_policy

__all__ = ["load_policy"]


def __getattr__(name: str) -> Any:
    """Imports torch only on first use."""
    if name != "load_policy":
        raise AttributeError(f"module 'ippo' has no attribute '{name}'")
    from ippo.io.checkpoints import load_policy

    return load_policy
