"""Layouts in an arena, drawn in bounded time and with nothing overlapping."""

import math

import torch
from torch import Tensor

from envsim.config.task import ROUTE_POINTS, Task
from envsim.errors import InputError
from envsim.geometry.vec import Vec
from envsim.maps.grid import Grid
from envsim.maps.loading import map_of_arena
from envsim.parts import Route
from envsim.rng import RNG
from envsim.scene import teams
from envsim.scene.bodies import BodyDrawer, Streams
from envsim.scene.regions import goal_clearance, plan_regions
from envsim.scene.scenery import FixedScenery, RandomScenery
from envsim.state import State

BULK = 4096  # small batches are drawn about this many layouts at a time, since a draw costs about the same either way
MOST_PAIRS = 2**22  # of agents in a draw in which they must step aside
FEWEST_VALID = 0.01  # share of the layouts drawn


class ArenaLayouts:
    def __init__(self, task: Task, num_envs: int, bodies: BodyDrawer, device: torch.device) -> None:
        self._task, self._bodies, self._regions = task, bodies, plan_regions(task)
        self.arena, self.shortest_episode = self._regions.arena, self._regions.shortest_episode
        self._scenery = (FixedScenery if task.obstacles.map else RandomScenery)(task, self._regions, device)
        self._may_overlap = not self._regions.in_a_row or (
            isinstance(self._scenery, FixedScenery) and self._scenery.among_agents
        )
        self._bulk = num_envs * min(max(1, BULK // num_envs), 64)
        if self._may_overlap:
            self._bulk = min(BULK // 2, MOST_PAIRS // task.agents.count**2)

    @property
    def grid(self) -> Grid:
        return map_of_arena(self.arena)

    def check_room(self, streams: Streams) -> None:
        """On a draw of its own, so that a task is refused at once and for every seed and batch, or never."""
        if not self._may_overlap:
            return
        state, fewest = self._with_payload_free(self._draw(streams)), FEWEST_VALID * self._bulk
        if state.num_envs < fewest:
            raise InputError(
                "the payload has no room to start away from the goal and any obstacles; "
                "move payload.x and goal.x apart, or widen them"
            )
        if self._with_agents_free(streams["teams"], state).num_envs < fewest:
            raise InputError(
                "the agents have no room to start beside the payload and the obstacles; widen agents.x or agents.y"
            )

    def draw(self, streams: Streams) -> State:
        state = self._draw(streams)
        if self._may_overlap:  # rejection sampling, which `check_room` has shown to end
            state = self._with_agents_free(streams["teams"], self._with_payload_free(state))
        if not self._task.has_routes:
            return state
        rng, envs = streams["properties"], state.num_envs
        error = Vec.at_angle(rng.uniform(0, 2 * math.pi, envs)) * rng.uniform(
            *self._task.localisation.pickup_error, envs
        )
        return self._with_routes(state, state.payloads.position[0] + error)

    def replanned(self, state: State) -> State:
        """With routes for where the bodies are now."""
        return self._with_routes(state, state.payloads.position[0])

    def _with_routes(self, state: State, pickup: Vec) -> State:
        def straight(start: Vec, end: Vec) -> Route:
            def along(first: Tensor, last: Tensor) -> Tensor:
                return torch.cat([first[None], last.expand(ROUTE_POINTS - 1, *first.shape)])

            return Route(Vec(*map(along, start, end, strict=True)))

        return state.replace(
            route=straight(pickup, state.goals.position[0]), approaches=straight(state.agents.position, pickup)
        )

    def _draw(self, streams: Streams) -> State:
        scene = self._scenery.draw(streams["scenes"], self._bulk)
        agents = teams.draw_positions(streams["teams"], self._task.agents, self._regions, self._bulk)
        return self._bodies.draw(streams, scene, agents, self._regions.agents)

    def _with_payload_free(self, state: State) -> State:
        distance = (state.payloads.position - state.goals.position).length()
        is_free = (distance >= goal_clearance(self._task)).all(0)
        if isinstance(self._scenery, RandomScenery) and "obstacles" in state and self._regions.lattice.covers_goal:
            is_free &= self._scenery.leaves_room(state)
        return state.select(is_free)

    def _with_agents_free(self, rng: RNG, state: State) -> State:
        """Agents step aside, and the layouts in which one still stands on a body are dropped."""
        if not state.num_envs:
            return state
        if self._task.agents.formation == "random":
            state = teams.step_aside(rng, state, self._regions.agents)
        return state.select(~teams.on_a_body(state, state.agents.position).any(0))
