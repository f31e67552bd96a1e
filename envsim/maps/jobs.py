"""Draws jobs on a map: where the payload, its goal, the agents and any obstacles start, and the routes between."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from envsim.config.task import Agents, Goal, Payload, Task
from envsim.errors import InputError
from envsim.maps.grid import Grid, Points
from envsim.maps.loading import map_name
from envsim.maps.roadmap import Nodes, Roadmap, Tree, agent_roadmap, payload_roadmap, route

TRIES = 16  # places offered to each agent and obstacle
PATIENCE = 60  # pick-up points in a row that give no job, after which the task is refused
BESIDE_ROUTE = 0.8  # m beyond the least gap, at an obstacle's first try


class Jobs(NamedTuple):
    """Each is [jobs, ..., 2]."""

    payload: Points
    route: Points  # from the pick-up point to the goal
    agents: Points
    approaches: Points  # [jobs, agents, points, 2]
    obstacles: Points


class NoRoomError(InputError):
    """One pick-up point gave no job. Another may."""


_payload_roadmap, _agent_roadmap = functools.lru_cache(8)(payload_roadmap), functools.lru_cache(4)(agent_roadmap)


class JobPlanner:
    def __init__(self, task: Task, grid: Grid) -> None:
        self._task, self._grid, self._name = task, grid, map_name(task)
        self._radius, self._reach = task.agents.radius[1], task.payload.bounding_radius
        self._for_payload = _payload_roadmap(grid, self._reach, self._radius)
        self._for_agents = _agent_roadmap(grid, self._radius)
        self._starts = self._fitting("payload", task.payload, self._for_payload, self._reach + 2.5 * self._radius)
        self._goals = self._fitting("goal", task.goal, self._for_payload, self._reach + 1.5 * self._radius)
        self._agents = self._fitting("agents", task.agents, self._for_agents, 0)
        connected = np.isin(self._for_payload.parts[self._starts], self._for_payload.parts[self._goals])
        if not connected.any():
            raise InputError(
                f"the payload cannot reach its goal on {self._name}: no route from payload.x, payload.y to goal.x, "
                f"goal.y is {2 * self._reach:.2f} m wide, which it needs to pass at any angle"
            )
        self._starts = self._starts[connected]

    def draw(self, scenes: np.random.Generator, teams: np.random.Generator, pickups: int, each: int) -> Jobs:
        """Up to `each` jobs from each of as many pick-up points, which share its searches. Those take turns."""
        drawn: list[Jobs] = []
        failures = 0
        while len(drawn) < pickups:
            try:
                drawn.append(self._from_one_pickup(scenes.spawn(1)[0], teams, each))
                failures = 0
            except NoRoomError:
                if (failures := failures + 1) == (PATIENCE if len(self._starts) > 4 else 4):
                    raise
        order = np.argsort(np.concatenate([np.arange(len(jobs.payload)) for jobs in drawn]), kind="stable")
        return Jobs(*(np.concatenate(field)[order] for field in zip(*drawn, strict=True)))

    def routes(self, pickup: Points, goal: Points, agents: Points) -> tuple[Points, Points]:
        """Of one job whose bodies were placed by hand."""
        return (
            self._for_payload.routes_between(pickup, goal[None], ("payload_pos", "goal_pos"), outwards=True)[0],
            self._for_agents.routes_between(pickup, agents, ("payload_pos", "agent_pos")),
        )

    def _from_one_pickup(self, scenes: np.random.Generator, teams: np.random.Generator, count: int) -> Jobs:
        task = self._task
        payload = self._near(scenes, self._for_payload, scenes.choice(self._starts, 1), task.payload)[0]
        pickup = payload + _at_angle(scenes.uniform(0, 2 * math.pi)) * scenes.uniform(*task.localisation.pickup_error)
        roots = [int(roadmap.nearest(pickup)) for roadmap in (self._for_payload, self._for_agents)]
        if min(roots) < 0:
            raise NoRoomError(f"localisation.pickup_error puts the pick-up point in a wall of {self._name}")
        routes = self._routes_to_goals(scenes, roots[0], payload, pickup, count)
        obstacles, has_room = self._obstacles(scenes, routes, payload)
        tree = self._for_agents.tree(roots[1], _longest(task.agents))
        agents, nodes, all_placed = self._team(teams, tree, payload, obstacles)
        if not (kept := np.flatnonzero(has_room & all_placed)).size:
            what = "the obstacles" if all_placed.any() else "all agents"
            raise NoRoomError(f"{self._name} has no room for {what} to start; widen their region, or have fewer")
        approaches = route(tree.paths(nodes[kept].ravel()), agents[kept].reshape(-1, 2), pickup)
        approaches = approaches.reshape(len(kept), task.agents.count, -1, 2)
        return Jobs(np.tile(payload, (len(kept), 1)), routes[kept], agents[kept], approaches, obstacles[kept])

    def _routes_to_goals(
        self, rng: np.random.Generator, root: int, payload: Points, pickup: Points, count: int
    ) -> Points:
        goal, roadmap = self._task.goal, self._for_payload
        tree = roadmap.tree(root, _longest(goal))
        nodes = _within(tree, self._goals, goal)
        if not len(nodes):
            raise NoRoomError(f"no route on {self._name} has the length of goal.distance; change that, or the regions")
        delivered_within = goal.radius + self._radius + (self._reach if goal.delivered_when == "touching" else 0)
        nodes = nodes[np.hypot(*(tree.points[nodes] - payload).T) > delivered_within + roadmap.spacing]
        if not len(nodes):
            raise NoRoomError("the payload has no room to start away from the goal; move payload.x and goal.x apart")
        nodes = rng.choice(nodes, count)
        goals = self._near(rng, roadmap, nodes + tree.first_node, goal)
        return route(tree.paths(nodes)[:, ::-1], pickup, goals)

    def _obstacles(self, rng: np.random.Generator, routes: Points, payload: Points) -> tuple[Points, NDArray[np.bool_]]:
        """[jobs, obstacles, 2], and which jobs have room for all. Half of them stand near the pick-up point."""
        extent, shape = self._task.obstacles.size[1] / 2, (len(routes), self._task.obstacles.count, TRIES)
        if not self._task.obstacles.count:
            return np.zeros((*shape[:2], 2)), np.ones(len(routes), bool)
        legs, least = np.diff(routes, axis=1), self._reach + 2 * self._radius + extent
        lengths = np.linalg.norm(legs, axis=-1)[:, None, None] + 1e-9
        arc = rng.uniform(-1, 1, shape).clip(0)[..., None] * lengths.sum(-1, keepdims=True)
        along = np.clip((arc - lengths.cumsum(-1)) / lengths + 1, 0, 1)
        offers = routes[:, None, None, 0] + np.einsum("jotl,jlx->jotx", along, legs)
        away = least + BESIDE_ROUTE * rng.random(shape) * np.linspace(1, 4, TRIES)
        offers = offers + _at_angle(rng.uniform(0, 2 * math.pi, shape)) * away[..., None]

        offset, legs = offers[..., None, :] - routes[:, None, None, :-1], legs[:, None, None]
        foot = np.clip((offset * legs).sum(-1) / lengths**2, 0, 1)[..., None] * legs
        gap = np.minimum(np.linalg.norm(offset - foot, axis=-1).min(-1), np.linalg.norm(offers - payload, axis=-1))
        is_free = (gap >= least) & (self._grid.clearance_at(offers) >= extent + 3 * self._radius)  # agents can pass
        chosen = np.take_along_axis(offers, is_free.argmax(-1)[..., None, None], 2)[:, :, 0]
        return chosen, is_free.any(-1).all(-1)

    def _team(
        self, rng: np.random.Generator, tree: Tree, payload: Points, obstacles: Points
    ) -> tuple[Points, Nodes, NDArray[np.bool_]]:
        """[jobs, agents, 2], their nodes in the tree, and which jobs have room for all."""
        agents, jobs = self._task.agents, np.arange(len(obstacles))
        nodes = _within(tree, self._agents, agents)
        if not len(nodes):
            raise NoRoomError(
                f"agents cannot reach the payload on {self._name} from agents.x, agents.y and agents.distance"
            )
        nodes = rng.choice(nodes, (len(jobs), agents.count, TRIES))
        offers = self._near(rng, self._for_agents, nodes + tree.first_node, agents) @ [1, 1j]
        extent = self._task.obstacles.size[1] / math.sqrt(2)
        is_free = np.abs(offers - payload @ [1, 1j]) >= self._reach + self._radius
        is_free &= (np.abs(offers[..., None] - (obstacles @ [1, 1j])[:, None, None]) >= extent + self._radius).all(-1)
        tries = np.zeros((len(jobs), agents.count), int)
        for agent in range(agents.count):
            tries[:, agent] = is_free[:, agent].argmax(-1)
            place = offers[jobs, agent, tries[:, agent]]
            is_free[:, agent + 1 :] &= np.abs(offers[:, agent + 1 :] - place[:, None, None]) >= 2 * self._radius
        chosen = jobs[:, None], np.arange(agents.count), tries
        return (
            np.stack([offers[chosen].real, offers[chosen].imag], -1),
            nodes[chosen],
            np.asarray(is_free.any(-1).all(-1)),
        )

    def _fitting(self, name: str, body: Agents | Payload | Goal, roadmap: Roadmap, roomy: float) -> Nodes:
        """The nodes by a start region at which the body fits: those with `roomy` m around them, if there are any."""
        points = np.clip(roadmap.points, *_corners(body))
        nodes = np.flatnonzero(np.abs(points - roadmap.points).max(-1, initial=0) <= roadmap.spacing)
        clearance = self._grid.clearance_at(points[nodes])
        for needed in max(roomy, roadmap.radius), roadmap.radius:
            if (clearance >= needed).any():
                return nodes[clearance >= needed]
        if body.x is None and body.y is None:
            raise InputError(f"{self._name} has no room for the {name}: {roadmap.radius:.2f} m must be free all round")
        (left, bottom), (right, top) = self._grid.corner, self._grid.far_corner
        raise InputError(
            f"{name}.x and {name}.y lie in a wall of {self._name}, in unknown space, or nearer to those than "
            f"{roadmap.radius:.2f} m. Its floor lies within x {left:.1f} to {right:.1f} and y {bottom:.1f} to {top:.1f}"
        )

    def _near(self, rng: np.random.Generator, roadmap: Roadmap, nodes: Nodes, body: Agents | Payload | Goal) -> Points:
        """A point of the body's region by each node, at which it fits."""
        points = roadmap.points[nodes]
        offers = np.clip(points + rng.uniform(-0.5, 0.5, points.shape) * roadmap.spacing, *_corners(body))
        fits = self._grid.clearance_at(offers) >= roadmap.radius
        return np.where(fits[..., None], offers, np.clip(points, *_corners(body)))


def _corners(body: Agents | Payload | Goal) -> Points:
    """The lower left and upper right of its start region."""
    return np.array([side or (-np.inf, np.inf) for side in (body.x, body.y)]).T


def _longest(body: Agents | Goal) -> float:
    return body.distance[1] if body.distance else math.inf


def _within(tree: Tree, nodes: Nodes, body: Agents | Goal) -> Nodes:
    """Those of a roadmap's sorted nodes that lie at the body's distance from the root, as the tree counts them."""
    first, last = np.searchsorted(nodes, [tree.first_node, tree.first_node + len(tree.points)])
    own, (least, most) = nodes[first:last] - tree.first_node, body.distance or (0, 1e30)
    slack = max(0, least + 0.1 - most) / 2  # a single length is met to within a node
    return own[(tree.lengths[own] >= least - slack) & (tree.lengths[own] <= most + slack)]


def _at_angle(angle: float | NDArray[np.float64]) -> Points:
    return np.stack([np.cos(angle), np.sin(angle)], -1)
