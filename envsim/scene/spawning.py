"""Draws fresh layouts, in bounded time and with nothing overlapping."""

import copy
import math

import torch

from envsim import parts
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.geometry.library import ShapeLibrary
from envsim.geometry.vec import Vec
from envsim.rng import RNG
from envsim.scene import teams
from envsim.scene.disturbances import Disturbances, disturbed
from envsim.scene.regions import goal_clearance, plan_regions
from envsim.scene.scenery import MapScenery, RandomScenery
from envsim.state import State
from envsim.terms.rewards import REWARDS

BULK = 4096  # small batches are drawn about this many layouts at a time, since a draw costs about the same either way
MOST_PAIRS = 2**22  # of agents in a draw in which they must step aside
FEWEST_VALID = 0.01  # share of the layouts drawn


class Spawner:
    def __init__(self, task: Task, num_envs: int, seed: int, device: torch.device, disturbances: Disturbances) -> None:
        self._task, self._disturbances, self._device = task, disturbances, device
        self.regions = plan_regions(task)
        self._scenery = (MapScenery if task.obstacles.map else RandomScenery)(task, self.regions, device)
        self._may_overlap = not self.regions.in_a_row or (
            isinstance(self._scenery, MapScenery) and self._scenery.among_agents
        )
        self._bulk = num_envs * min(max(1, BULK // num_envs), 64)
        if self._may_overlap:
            self._bulk = min(BULK // 2, MOST_PAIRS // task.agents.count**2)
        payload = task.payload
        self._shapes = ShapeLibrary.of(payload.outlines, device)
        sizes = [(*payload.size_range(outline), outline.area) for outline in payload.outlines]
        self._sizes = torch.tensor(sizes, dtype=torch.float32, device=device).T
        if self._may_overlap:
            self._check_room()
        self.seed(seed)

    def seed(self, seed: int) -> None:
        # Separate streams, so that teams of different sizes, and with different sensors, meet the same scenes.
        self._rngs = {stream: RNG(seed, stream, self._device) for stream in ("scenes", "teams", "properties")}
        self._drawn_from = self._rng_states()
        self._stock: State | None = None
        self._left = 0  # layouts at the front of the stock that nobody has taken

    def take(self, count: int) -> State:
        """`count` layouts that have not been used before."""
        taken: list[State] = []
        while count:
            if self._stock is None or not self._left:
                self._restock()
                continue
            some = min(count, self._left)
            taken.append(self._stock.select(slice(self._left - some, self._left)))
            count, self._left = count - some, self._left - some
        return taken[0] if len(taken) == 1 else State.joined(taken)

    def fork(self) -> "Spawner":
        """A spawner that goes on as this one would, and leaves it alone."""
        fork = copy.copy(self)
        fork._rngs = copy.deepcopy(self._rngs)
        return fork

    def state_dict(self) -> dict:
        return {"drawn_from": self._drawn_from, "left": self._left}

    def load_state_dict(self, saved: dict) -> None:
        for stream, rng in self._rngs.items():
            rng.load_state_dict(saved["drawn_from"][stream])
        self._restock()
        self._left = min(self._left, saved["left"])

    def _rng_states(self) -> dict:
        return {stream: rng.state_dict() for stream, rng in self._rngs.items()}

    def _restock(self) -> None:
        self._drawn_from = self._rng_states()
        self._stock = self._draw(self._bulk)
        if self._may_overlap:  # rejection sampling, which `_check_room` has shown to end
            self._stock = self._with_agents_free(self._with_payload_free(self._stock))
        self._left = self._stock.num_envs

    def _check_room(self) -> None:
        """On a draw of its own, so that a task is refused at once and for every seed and batch, or never."""
        self.seed(0)
        state, fewest = self._with_payload_free(self._draw(self._bulk)), FEWEST_VALID * self._bulk
        if state.num_envs < fewest:
            raise InputError(
                "the payload has no room to start away from the goal and any obstacles; "
                "move payload.x and goal.x apart, or widen them"
            )
        if self._with_agents_free(state).num_envs < fewest:
            raise InputError(
                "the agents have no room to start beside the payload and the obstacles; widen agents.x or agents.y"
            )

    def _with_payload_free(self, state: State) -> State:
        distance = (state.payloads.position - state.goals.position).length()
        is_free = (distance >= goal_clearance(self._task)).all(0)
        if isinstance(self._scenery, RandomScenery) and "obstacles" in state and self.regions.lattice.covers_goal:
            is_free &= self._scenery.leaves_room(state)
        return state.select(is_free)

    def _with_agents_free(self, state: State) -> State:
        """Agents step aside, and the layouts in which one still stands on a body are dropped."""
        if not state.num_envs:
            return state
        if self._task.agents.formation == "random":
            state = teams.step_aside(self._rngs["teams"], state, self.regions.agents)
        return state.select(~teams.on_a_body(state, state.agents.position).any(0))

    def _draw(self, envs: int) -> State:
        task, rng = self._task, self._rngs["scenes"]
        scene = self._scenery.draw(rng, envs)
        angle = rng.uniform(*task.payload.angle, 1, envs).deg2rad()
        heading = rng.uniform(*(task.goal.heading or (0, 0)), 1, envs).deg2rad()
        zero, key = torch.zeros_like(angle), self._rngs["properties"].index(2**24, envs).float()  # exact as a float
        state = State({}, self._shapes).replace(
            payloads=parts.RigidMotion(scene.payload[None], Vec(zero, zero), angle, zero),
            payload_properties=self._draw_payload_properties(envs),
            goals=parts.Goals(scene.goal[None], heading),
            episode=parts.Episode(steps=zero[0], energy=zero[0], at_rest=zero[0], success=zero[0], key=key),
            returns=parts.Returns(zero.expand(len(REWARDS), envs)),
        )
        return self._with_team(state.replace(obstacles=scene.obstacles) if scene.obstacles else state)

    def _draw_payload_properties(self, envs: int) -> parts.PayloadProperties:
        payload, rng = self._task.payload, self._rngs["scenes"]
        shape = rng.index(len(payload.shape), 1, envs) if len(payload.shape) > 1 else rng.uniform(0, 0, 1, envs).long()
        smallest, largest, area = self._sizes[:, shape]
        size = rng.uniform(smallest, largest, 1, envs)
        mass = (
            rng.uniform(*payload.density, 1, envs) * area * size**2
            if payload.density
            else rng.uniform(*payload.mass, 1, envs)
        )
        return parts.PayloadProperties(shape.float(), size, mass, rng.uniform(*payload.friction, 1, envs))

    def _with_team(self, state: State) -> State:
        task, rng, envs = self._task, self._rngs["teams"], state.num_envs
        agents, team = task.agents, (task.agents.count, envs)
        position, zero = teams.draw_positions(rng, agents, self.regions, envs), rng.uniform(0, 0, *team)
        ranges = {
            "radius": agents.radius,
            "mass": agents.mass,
            "lidar_noise": task.lidar.noise,
            "lidar_dropout": task.lidar.dropout,
        }
        properties = {name: self._rngs["properties"].uniform(*limits, *team) for name, limits in ranges.items()}
        state = state.replace(
            agents=parts.Motion(position, Vec(zero, zero)),
            agent_properties=parts.AgentProperties(capacity=teams.draw_capacities(rng, agents, envs), **properties),
        )
        if agents.battery or agents.failure_share:
            state = state.replace(power=teams.draw_power(rng, agents, envs))
        if agents.drive == "differential":
            state = state.replace(wheels=parts.Wheels(rng.uniform(0, 2 * math.pi, *team)))
        if agents.delay:
            idle = zero.expand(agents.delay, *team)
            state = state.replace(pending=parts.Pending(Vec(idle, idle)))
        return disturbed(self._rngs["properties"], state, task, self.regions.agents, self._disturbances)
