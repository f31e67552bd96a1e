"""A scripted pusher that knows every true pose."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from envsim.env import Env
from envsim.policy import Group, Policy
from envsim.robots import limited
from envsim.state import Load, Motion, RigidMotion, State
from envsim.vec import Vec
from heuristics.routes import Routes

P = {'margin': 0.03, 'cone': 0.7, 'blend': 0.3, 'damp': 0.2, 'face': 0.0, 'lead': 0.8, 'centre': 1.5, 'grip': 1.0, 'ahead': 0, 'inward': 0.1, 'avoid': 3.0, 'spin': 0.45}


class Teacher(Policy):
    """Each agent circles to the side of the payload that faces away from where it is to go, then pushes.

    Among obstacles, "where it is to go" is the next point of a shortest route that leaves room for the pushers.
    """

    reads = ("state",)

    def start(self, env: Env) -> Tensor:
        self._task, self._wall = env.task, env.arena / 2
        self._routes = Routes(env.task, env.arena, env.state) if env.task.obstacles.total else None
        # Each env remembers which route is its own, since finished envs may leave the batch.
        return torch.arange(env.num_envs, device=env.device)[:, None, None].expand(-1, env.num_agents, 1)

    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        state: State = groups["state"]
        agents, payload = Motion.unpack(state.agents), RigidMotion.unpack(state.payload)
        radius, reach = self._task.agents.radius, Load(*state.load).reach
        course = (Vec(*state.goal[:2]) - payload.pos).unit()
        if self._routes is not None:
            course = self._routes.course(memory[:, 0, 0], payload.pos)
        # Lean against any sideways drift.
        course = (
            course - course.left() * (P["lead"] * course.cross(payload.vel) / (payload.vel.length() + 0.05))
        ).unit()

        offset = (agents.pos + (agents.vel - payload.vel) * P["ahead"] - payload.pos).seen_from(
            course
        )  # x ahead of the payload, y to its left
        gap, outward = _nearest(state.payload_in_world(), agents.pos)
        gap, outward = gap - radius, outward.seen_from(course)
        side = torch.where(offset.y >= 0, 1.0, -1.0)
        bearing = torch.atan2(offset.y.abs(), -offset.x)  # 0 straight behind

        near = (1 - gap / 0.05).clamp(0, 1)
        bearing = bearing + P["face"] * near * (torch.atan2(outward.y.abs(), -outward.x) - bearing)
        push = (
            Vec(torch.ones_like(gap), -P["centre"] * offset.y / reach + P["spin"] * payload.spin)
            - outward * (P["grip"] * near)
        ).unit()
        # Round the payload at a safe distance, the short way to its back.
        radial = offset.unit()
        orbit = reach + radius + P["margin"]
        inward = ((offset.length() - orbit) / P["inward"]).clamp(-1, 3)
        circle = (radial.left() * side - radial * inward).unit()
        behind = ((P["cone"] - bearing) / P["blend"] + 0.5).clamp(0, 1)
        wanted = (push * behind + circle * (1 - behind)).unit().turned(course)
        if self._routes is not None:
            wanted = _around_obstacles(state, agents.pos, wanted, radius)
        # Brake any velocity across the wanted direction.
        action = wanted - wanted.left() * (P["damp"] * wanted.cross(agents.vel) / 0.375)
        return limited(True, action * 2).stack(-1).transpose(0, 1), memory


def _nearest(shape, point: Vec) -> tuple[Tensor, Vec]:
    gap, normal = shape.nearest(point[:, None])
    gap, which = gap.min(1, keepdim=True)
    return gap[:, 0], Vec(normal.x.gather(1, which)[:, 0], normal.y.gather(1, which)[:, 0])


def _around_obstacles(state: State, position: Vec, wanted: Vec, radius: float) -> Vec:
    gap, outward = _nearest(state.obstacles_in_world(), position)
    centre = state.obstacles_in_world()
    blocked = (gap < P["avoid"] * radius) & (wanted.dot(outward) < 0)
    along = outward.left() * torch.where(outward.cross(wanted) >= 0, 1.0, -1.0)
    return Vec.where(blocked, along, wanted)
