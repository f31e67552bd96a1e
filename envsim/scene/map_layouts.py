"""Layouts on a map: the jobs of `maps.jobs`, as states."""

import math

import numpy as np
import torch

from envsim.config.limits import top_speed
from envsim.config.task import Arena, Task
from envsim.geometry.vec import Vec
from envsim.maps.grid import Points
from envsim.maps.jobs import JobPlanner
from envsim.maps.loading import map_of
from envsim.parts import Obstacles, Route
from envsim.rng import RNG
from envsim.scene.bodies import BodyDrawer, Streams
from envsim.scene.regions import LONGEST_REFILL, Region
from envsim.scene.scenery import Scene, draw_obstacle_shapes
from envsim.state import State

PICKUPS = 4, 256  # in one draw: one for each env, within these limits
JOBS_PER_PICKUP = 8  # they share its two searches of the map


class MapLayouts:
    def __init__(self, task: Task, num_envs: int, bodies: BodyDrawer, device: torch.device) -> None:
        self._task, self._bodies, self._device, self.grid = task, bodies, device, map_of(task)
        self._planner, self._pickups = JobPlanner(task, self.grid), min(max(num_envs, PICKUPS[0]), PICKUPS[1])
        (left, bottom), (right, top) = self.grid.corner, self.grid.far_corner
        self._floor = Region(left, right, bottom, top)
        self.arena = Arena(2 * max(-left, right), 2 * max(-bottom, top))  # about the origin, as any arena is
        self.shortest_episode = max(
            1, min(int(task.agents.radius[1] / (top_speed(task) * task.dt)), LONGEST_REFILL, task.max_steps)
        )

    def check_room(self, streams: Streams) -> None:
        self._planner.draw(_numpy(streams["scenes"]), _numpy(streams["teams"]), 1, JOBS_PER_PICKUP)

    def draw(self, streams: Streams) -> State:
        jobs = self._planner.draw(_numpy(streams["scenes"]), _numpy(streams["teams"]), self._pickups, JOBS_PER_PICKUP)
        # Layouts are taken from the end, where no two then share a pick-up point.
        payload, route, agents, approaches, anchor = (self._as_vec(field[::-1]) for field in jobs)
        obstacles = None
        if self._task.obstacles.count:
            half_size, radius = draw_obstacle_shapes(streams["scenes"], self._task, len(payload.x))
            angle, zero = streams["scenes"].uniform(0, 2 * math.pi, *radius.shape), torch.zeros_like(radius)
            obstacles = Obstacles(anchor, angle, half_size, radius, Vec(zero, zero), zero, zero)
        state = self._bodies.draw(streams, Scene(payload, route[-1], obstacles), agents, self._floor)
        return state.replace(route=Route(route), approaches=Route(approaches))

    def replanned(self, state: State) -> State:
        """With routes for where the bodies are now."""
        places = (field.double().cpu().numpy() for field in (state.payload_pos, state.goal_pos, state.agent_pos))
        routes, approaches = zip(*map(self._planner.routes, *places, strict=True), strict=True)
        return state.replace(
            route=Route(self._as_vec(np.stack(routes))), approaches=Route(self._as_vec(np.stack(approaches)))
        )

    def _as_vec(self, points: Points) -> Vec:
        """From [envs, ..., 2], with the order of the axes reversed."""
        return Vec(*torch.tensor(np.ascontiguousarray(points.T), dtype=torch.float32, device=self._device))


def _numpy(rng: RNG) -> np.random.Generator:
    return np.random.default_rng(int(rng.index(2**62)))
