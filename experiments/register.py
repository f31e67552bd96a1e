"""Decorators that give a user's functions and classes names, by which settings and commands then choose them."""

from collections.abc import Callable

from envsim import registry
from envsim.errors import InputError
from envsim.policy import Policy
from envsim.terms.observations import observation
from envsim.terms.rewards import reward
from envsim.terms.terminations import termination
from experiments.policies import LATEST, SCRIPTED
from ippo.encoders import ENCODERS
from ippo.encoders.encoder import Encoder
from ippo.io.checkpoints import shipped_names
from ippo.learners import LEARNERS
from ippo.learners.learner import Learner

__all__ = ["encoder", "learner", "observation", "policy", "reward", "termination"]


def policy[C: type](name: str) -> Callable[[C], C]:
    """For POLICY in every command, `policy` in a study, and `teacher`. The class is called without arguments."""
    return _registering("policy", name, Policy, [*SCRIPTED, *shipped_names(), LATEST])


def encoder[C: type](name: str) -> Callable[[C], C]:
    """For `network.encoder`."""
    return _registering("encoder", name, Encoder, [*ENCODERS])


def learner[C: type](name: str) -> Callable[[C], C]:
    """For `learner`, and that of a stage."""
    return _registering("learner", name, Learner, [*LEARNERS])


def _registering[C: type](kind: registry.Kind, name: str, base: type, taken: list[str]) -> Callable[[C], C]:
    if not isinstance(name, str):
        raise InputError(f'give the {kind} a name, as in @register.{kind}("mine")')

    def register(cls: C) -> C:
        if not (isinstance(cls, type) and issubclass(cls, base)):
            raise InputError(f"the {kind} '{name}' must be a subclass of {base.__module__}.{base.__name__}")
        registry.register(kind, name, cls, cls, taken)
        return cls

    return register
