"""What reward and termination terms are given."""

import math
from typing import NamedTuple

from torch import Tensor

from envsim.geometry.polylines import Polyline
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

    def way_to_goal(self, state: State) -> Tensor:
        """[payloads, envs] in m."""
        if self.world.config.has_map:
            return Polyline.through(state.route.points[:, None]).way_to_end(state.payloads.position)
        return (state.payloads.position - state.goals.position).length()

    def heading_error(self, state: State) -> Tensor:
        """[payloads, envs] in rad, to the nearest heading that counts as the goal's."""
        period = 2 * math.pi / self.world.params.goal_symmetry
        error = state.payloads.angle - state.goals.heading
        return (error - period * (error / period).round()).abs()
