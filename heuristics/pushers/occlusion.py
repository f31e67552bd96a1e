"""The classical baseline: push only from where the payload hides the goal.

After Chen, Gauci, Li, Kolling and Groß, "Occlusion-based cooperative transport with a swarm of miniature mobile
robots" (2015), with a lidar in place of their camera.
"""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.env import Env
from envsim.errors import InputError
from envsim.geometry.vec import Vec
from envsim.policy import Group, Policy
from envsim.sensors.lidar import HIT_CLASSES
from envsim.terms.observations import observation_layout

CIRCLING_GAP = 0.04  # m
WIDEST_PUSH = math.radians(50)  # off the way to the goal


class OcclusionPusher(Policy):
    """Reads only its own sensors. It remembers where it last saw the payload, and goes there when it sees none."""

    needs = MappingProxyType({"observation.kind": "popt", "observation.ray_classes": True})

    def check(self, task: Task) -> None:
        if task.has_twist_drive:
            raise InputError("occlusion-based pushing commands a force, so it takes no agents.drive twist")
        if not {"goal", "ray_classes"} <= observation_layout(task).keys():
            raise InputError("occlusion-based pushing needs observation.kind popt, with observation.ray_classes")
        if task.goal.heading is not None:
            raise InputError("occlusion-based pushing does not steer the payload's heading")

    def start(self, env: Env) -> Tensor:
        self._layout, self._radius = observation_layout(env.task), env.task.agents.radius[1]
        return torch.zeros(env.num_envs, env.num_agents, 2, device=env.device)  # at first, look mid-arena

    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        fields = {name: groups["sensors"][..., place] for name, place in self._layout.items()}
        position, goal = (Vec(*fields[name].unbind(-1)) for name in ("position", "goal"))
        on_payload = fields["ray_classes"] == HIT_CLASSES.index("payload")
        ray_angle = 2 * math.pi / on_payload.shape[-1]

        distance, nearest_ray = torch.where(on_payload, fields["ranges"], math.inf).min(-1)
        sees, towards = on_payload.any(-1), Vec.at_angle(nearest_ray * ray_angle)
        last_seen = Vec.where(sees, position + towards * distance, Vec(*memory.unbind(-1)))
        goal_ray = ((goal - position).angle() / ray_angle).round().long() % on_payload.shape[-1]
        goal_is_hidden = on_payload.gather(-1, goal_ray[..., None])[..., 0]
        # A near goal is hidden from the payload's flanks too, and pushing there would send it round in orbit.
        goal_is_hidden &= towards.dot((goal - position).unit()) > math.cos(WIDEST_PUSH)

        # Where the goal shows, follow the payload's outline away from it.
        away = towards.left() * torch.where(towards.cross(goal - position) > 0, -1.0, 1.0)
        circle = away + towards * ((distance - self._radius) / CIRCLING_GAP - 1).clamp(-1, 3)
        action = Vec.where(sees, Vec.where(goal_is_hidden, towards, circle), last_seen - position)
        return action.unit().stack(-1), last_seen.stack(-1)
