"""What a robot's exported file computes: one robot's command, from its drivers' readings and its map."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from envsim.config.task import ROUTE_POINTS, Task
from envsim.geometry.floor_plan import FloorPlan
from envsim.terms.observations import observation_layout
from ippo.models.readings import Readings, Scan
from ippo.models.robot import RobotActor
from ippo.models.tracking import Memory, has_searched_everywhere

INPUTS: dict[str, list[int | str]] = {
    "ranges": ["rays"],
    "scanner": [4],
    "pose": [3],
    "twist": [2],
    "scan_pose": [3],
    "route": [2 * ROUTE_POINTS],
    "approach": [2 * ROUTE_POINTS],
    "clearances": ["cells"],
    "frame": [6],
    "memory": [len(Memory._fields)],
}
OUTPUTS = {"command": [2], "next_memory": INPUTS["memory"], "payload": [3], "has_searched_everywhere": []}


def limits(task: Task) -> tuple[float, float]:
    """In m/s and rad/s: those of the slowest robot that the task draws."""
    return task.agents.top_speed[0], math.radians(task.agents.turn_rate[0])


class RobotGraph(nn.Module):
    def __init__(self, actor: RobotActor) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        ranges, scanner, pose, twist, scan_pose, route, approach, clearances, frame, memory = inputs
        readings = Readings.of(pose, twist, scan_pose, route, approach, Scan(ranges, *scanner.unbind()))
        action, following = self.actor.act(self.actor.read(readings, memory, FloorPlan.from_tensors(clearances, frame)))
        known = Memory(*following.unbind())
        command = action * action.new_tensor(limits(self.actor.task))
        payload = torch.stack([known.payload_x, known.payload_y, known.confidence * known.is_sure])
        return command, following, payload, has_searched_everywhere(readings.route, known)


def graph_inputs(task: Task, obs: Tensor, memory: Tensor, plan: FloorPlan) -> tuple[Tensor, ...]:
    """From one robot's observation in the simulator."""
    given: dict[str, Any] = {name: obs[place] for name, place in observation_layout(task).items()}
    given |= {"scanner": torch.tensor(Readings.observed(task, obs).scan[1:]), "memory": memory}
    given |= zip(("clearances", "frame"), plan.tensors, strict=True)
    return tuple(given[name].clone() for name in INPUTS)
