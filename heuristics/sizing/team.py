"""What sizing a team ends in."""

from dataclasses import dataclass

from envsim.errors import InputError

USUAL_RATE = 0.95  # the share of the layouts that a team must deliver, unless another is asked for


@dataclass(frozen=True)
class Team:
    agents: int
    reasoning: str


class ImpossibleJobError(InputError):
    """No team that is at hand can deliver. The message says how that is known."""
