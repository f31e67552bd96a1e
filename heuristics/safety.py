"""A control-barrier filter (Ames et al., 2019) that keeps any policy's agents from hitting each other and obstacles."""

import math
import statistics
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from envsim.config.limits import coasting, impulse_time
from envsim.config.task import Task
from envsim.env import Env
from envsim.errors import InputError
from envsim.geometry.vec import Vec
from envsim.physics.drives import clip_action
from envsim.policy import Group, Policy
from envsim.sensors.lidar import HIT_CLASSES
from envsim.terms.observations import observation_layout

CLOSING_RATE = 3.0  # 1/s: the share of a gap that an agent may close per second
MARGIN = 0.015  # m of gap at which it may close no further
CUSHION, FIRMNESS = 0.08, 0.8  # m of gap within which teammates repel each other, and with what action once they touch
PROJECTIONS = 4


class SafetyFilter(Policy):
    """Changes an action so that no gap shrinks faster than in proportion to its size.

    It reads only the agent's own velocity, ranges and ray classes. The payload is no hazard, so pushing goes on.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy, self.reads = policy, tuple(dict.fromkeys(("sensors", *policy.reads)))
        self.needs = MappingProxyType({**policy.needs, "observation.ray_classes": True})

    def check(self, task: Task) -> None:
        if task.has_twist_drive:
            raise InputError("the safety filter changes a force, so it takes no agents.drive twist")
        if not task.observation.ray_classes:
            raise InputError("the safety filter needs a lidar with observation.ray_classes")
        self._policy.check(task)

    def start(self, env: Env) -> Tensor:
        self._task, self._layout = env.task, observation_layout(env.task)
        self._rays = Vec(*env.world.rays)
        return self._policy.start(env)

    def restart(self, env: Env, ended: Tensor, memory: Tensor) -> Tensor:
        return self._policy.restart(env, ended, memory)

    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        wanted, memory = self._policy.act({name: groups[name] for name in self._policy.reads}, memory)
        sensed = (groups["sensors"][..., self._layout[name]] for name in ("velocity", "ranges", "ray_classes"))
        return filtered(self._task, self._rays, wanted, *sensed), memory


def filtered(task: Task, rays: Vec, wanted: Tensor, velocity: Tensor, ranges: Tensor, classes: Tensor) -> Tensor:
    """Actions [..., 2]. Each hazard's nearest point bounds the action along its ray. The worst is met first."""
    agents, by_length = task.agents, task.agents.force_limit == "length"
    is_teammate = classes == HIT_CLASSES.index("agent")
    gap = torch.where(is_teammate | (classes == HIT_CLASSES.index("obstacle")), ranges - agents.radius[1], math.inf)
    is_nearest = (gap <= gap.roll(1, -1)) & (gap <= gap.roll(-1, -1))

    # After a step, the speed along a ray is `drift` plus `gain` times the action along it.
    gain = agents.mean_force / statistics.fmean(agents.mass) * impulse_time(task, task.dt)
    drift = coasting(task, task.dt) * rays.dot(Vec(*velocity.split(1, -1)))
    most = torch.where(is_nearest, ((CLOSING_RATE * (gap - MARGIN) - drift) / gain).clamp(min=-1), math.inf)

    # Bounds alone would freeze a huddle. Both agents of a pair feel the cushion, so a push passes on across the gap.
    cushion = (rays * torch.where(is_nearest & is_teammate, FIRMNESS * (1 - gap / CUSHION).relu(), 0.0)).sum(-1)
    action = clip_action(clip_action(Vec(*wanted.unbind(-1)), by_length) - cushion, by_length)
    for _ in range(PROJECTIONS):
        excess, worst = (rays.dot(action[..., None]) - most).max(-1)
        action = clip_action(action - rays[worst] * excess.relu(), by_length)
    return action.stack(-1)
