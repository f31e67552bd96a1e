"""What reward and termination terms are given."""

import math
from typing import NamedTuple

from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.state import State
from envsim.world import World


class Transition(NamedTuple):
    """One step of every env, before any reset."""

    world: World
    before: State
    after: State
    actions: Vec  # [agents, envs], as the policy gave them
    effort: Tensor  # [agents, envs]

    def heading_error(self, state: State) -> Tensor:
        """[payloads, envs] in rad, to the nearest heading that counts as the goal's."""
        period = 2 * math.pi / self.world.params.goal_symmetry
        error = state.payloads.angle - state.goals.heading
        return (error - period * (error / period).round()).abs()
