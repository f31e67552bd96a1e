"""A control-barrier filter (Ames et al., 2019) that keeps any policy's agents from hitting each other and obstacles."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor

from envsim.config.limits import top_speed_time
from envsim.config.task import Task
from envsim.env import Env
from envsim.errors import InputError
from envsim.geometry.vec import Vec
from envsim.physics.drives import limited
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
        if not task.observation.ray_classes:
            raise InputError("the safety filter needs a lidar with observation.ray_classes")
        self._policy.check(task)

    def start(self, env: Env) -> Tensor:
        self._task, self._layout = env.task, observation_layout(env.task)
        return self._policy.start(env)

    def restart(self, env: Env, ended: Tensor, memory: Tensor) -> Tensor:
        return self._policy.restart(env, ended, memory)

    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        wanted, memory = self._policy.act({name: groups[name] for name in self._policy.reads}, memory)
        sensed = (groups["sensors"][..., self._layout[name]] for name in ("velocity", "ranges", "ray_classes"))
        return filtered(self._task, wanted, *sensed), memory


def filtered(task: Task, wanted: Tensor, velocity: Tensor, ranges: Tensor, classes: Tensor) -> Tensor:
    """Actions [..., 2]. Each hazard's nearest point bounds the action along its ray. The worst is met first."""
    agents, by_length = task.agents, task.agents.force_limit == "length"
    rays = Vec.at_angle(torch.arange(ranges.shape[-1], device=ranges.device) * (2 * math.pi / ranges.shape[-1]))
    is_teammate = classes == HIT_CLASSES.index("agent")
    gap = torch.where(is_teammate | (classes == HIT_CLASSES.index("obstacle")), ranges - agents.radius, math.inf)
    is_nearest = (gap <= gap.roll(1, -1)) & (gap <= gap.roll(-1, -1))

    # After a step, the speed along a ray is `coasting` plus `gain` times the action along it.
    force = sum(agents.capacities) / len(agents.capacities) if agents.capacities else sum(agents.capacity) / 2
    gain = force / agents.mass * (task.drag * top_speed_time(task) if task.drag else task.dt)
    coasting = (1 - task.drag) * rays.dot(Vec(*velocity.split(1, -1)))
    most = torch.where(is_nearest, ((CLOSING_RATE * (gap - MARGIN) - coasting) / gain).clamp(min=-1), math.inf)

    # Bounds alone would freeze a huddle. Both agents of a pair feel the cushion, so a push passes on across the gap.
    cushion = (rays * ((is_nearest & is_teammate) * FIRMNESS * (1 - gap / CUSHION).relu())).sum(-1)
    action = limited(by_length, limited(by_length, Vec(*wanted.unbind(-1))) - cushion)
    for _ in range(PROJECTIONS):
        excess, worst = (rays.dot(action[..., None]) - most).max(-1)
        action = limited(by_length, action - rays[worst] * excess.relu())
    return action.stack(-1)
