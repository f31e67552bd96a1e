"""A scripted pusher that knows every true pose."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.env import Env
from envsim.errors import InputError
from envsim.geometry.bodies import Bodies
from envsim.geometry.vec import Vec
from envsim.policy import Group, Policy
from envsim.state import State
from heuristics.planning.routes import Routes
from heuristics.pushers.escort import Escort

# Tuned by random search, over teams of 2 to 12 and all named shapes.
PUSHING_CONE = 0.7  # rad to either side of straight behind
LEAN = 0.8  # of the course, against the payload's sideways drift
CENTRING = 1.5  # of a pusher, towards the line through the payload's centre
BLEND = 0.3  # rad over which circling gives way to pushing
ORBIT_GAP = 0.03  # m between a circling agent and the payload's farthest corner
TURNING_GAP = 0.05  # m between that corner and an obstacle
BACKING = 1.0  # of the course's part that leads into the obstacle, which is given up
DOUBT = 0.6  # sine of the angle by which an obstacle may lie to the left and still be passed on its left


class Teacher(Policy):
    """Each agent circles to the side of the payload that faces away from its course, then pushes.

    The course is straight to the goal or, among obstacles, along a shortest route that leaves room for the pushers.
    On a map, and with a twist drive, `Escort` plays for it.
    """

    reads = ("state",)
    plans = True

    def check(self, task: Task) -> None:
        if task.goal.heading is not None:
            raise InputError("the teacher does not steer the payload's heading; train a policy for goal.heading")
        if task.has_routes and not self.plans:
            raise InputError("`reactive` follows no route, so it takes neither a map nor a twist drive; use `teacher`")

    def start(self, env: Env) -> Tensor:
        self._escort = Escort() if env.task.has_routes else None
        if self._escort:
            return self._escort.start(env)
        self._routes = Routes(env.task, env.arena, env.state) if self.plans and env.task.obstacles.total else None
        # Each env remembers which route is its own, since finished envs may leave the batch.
        return torch.arange(env.num_envs, device=env.device)[:, None, None].expand(-1, env.num_agents, 1)

    def restart(self, env: Env, ended: Tensor, memory: Tensor) -> Tensor:
        if self._escort:
            return self._escort.restart(env, ended, memory)
        if self._routes is not None and ended.any():
            self._routes.replace(memory[ended, 0, 0], Routes(env.task, env.arena, env.state.select(ended)))
        return memory

    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        if self._escort:
            return self._escort.act(groups, memory)
        state: State = groups["state"]
        position, radius = state.agents.position, state.agent_properties.radius
        centre, velocity = state.payloads.position[0], state.payloads.velocity[0]
        course = self._course(state, centre, memory)
        drift = course.cross(velocity) / (velocity.length() + 0.05)
        course = (course - course.left() * (LEAN * drift)).unit()

        # In the frame of the course: x is ahead of the payload, y to its left.
        offset, extent = (position - centre).inverse_rotate(course), state.payload_radii.bounding[0]
        gap, outward = _nearest(state.payload_bodies(), position)
        touching = (1 - (gap - radius) / 0.05).clamp(0, 1)
        push = Vec(torch.ones_like(gap), -CENTRING * offset.y / extent) - outward.inverse_rotate(course) * touching
        beyond_orbit = ((offset.length() - extent - radius - ORBIT_GAP) / 0.1).clamp(-1, 3)
        circle = offset.unit().left() * torch.where(offset.y >= 0, 1.0, -1.0) - offset.unit() * beyond_orbit
        behind = ((PUSHING_CONE - torch.atan2(offset.y.abs(), -offset.x)) / BLEND + 0.5).clamp(0, 1)
        wanted = (push.unit() * behind + circle.unit() * (1 - behind)).unit().rotate(course)

        if "obstacles" in state:
            gap, outward = _nearest(state.obstacle_bodies(), position)
            blocked = (gap < 3 * radius) & (wanted.dot(outward) < 0) & (touching < 0.5)
            wanted = Vec.where(blocked, outward.left() * torch.where(outward.cross(wanted) >= 0, 1.0, -1.0), wanted)
        return wanted.stack(-1).transpose(0, 1), memory

    def _course(self, state: State, payload: Vec, memory: Tensor) -> Vec:
        if self._routes is None:
            return (state.goals.position[0] - payload).unit()
        return self._routes.course(memory[:, 0, 0], payload)


class ReactiveTeacher(Teacher):
    """Heads straight for the goal, and turns only at an obstacle, to the left if in doubt.

    A payload hides what lies ahead from its pushers, so they can copy this where they cannot copy a planned route.
    """

    plans = False

    def _course(self, state: State, payload: Vec, memory: Tensor) -> Vec:
        straight = super()._course(state, payload, memory)
        if "obstacles" not in state:
            return straight
        gaps, ways_out = _nearest(state.obstacle_bodies(), payload[None])
        gap, outward = gaps[0], ways_out[0]
        nearness = ((TURNING_GAP + state.payload_radii.bounding[0] - gap) / 0.05).clamp(0, 1)
        along = outward.left() * torch.where(outward.cross(straight) > DOUBT, 1.0, -1.0)
        return (straight + (outward * BACKING + along) * ((-straight.dot(outward)).relu() * nearness)).unit()


def _nearest(bodies: Bodies, point: Vec) -> tuple[Tensor, Vec]:
    """The gap from points [agents, envs] to the nearest part, and the way out from it."""
    gap, normal = bodies.nearest(point)
    gap, which = gap.flatten(1, 2).min(1, keepdim=True)
    return gap[:, 0], Vec(*(axis.flatten(1, 2).gather(1, which)[:, 0] for axis in normal))
