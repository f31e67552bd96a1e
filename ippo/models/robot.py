"""The actor of a wheeled robot, which is given the map and finds its payload for itself."""

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.errors import InputError
from envsim.geometry.floor_plan import FloorPlan
from ippo.models import tracking
from ippo.models.actor import OUTPUT_GAIN, Actor, Percept
from ippo.models.layers import MLP
from ippo.models.readings import Readings
from ippo.models.tracking import DETECTOR_INPUTS, SIGHTING, Memory
from ippo.settings import Network


class RobotActor(Actor):
    """Its detector learns from the payload's true place, whichever learner trains its actions.

    Speed and turn rate are treated as one vector, and turned with the inputs. One lesson then serves all headings.
    """

    def __init__(self, task: Task, network: Network) -> None:
        super().__init__(task, network)
        self.memory_size = len(Memory._fields)
        self.detector = MLP([DETECTOR_INPUTS, *network.hidden, SIGHTING], network.activation, OUTPUT_GAIN)

    def perceive(self, obs: Tensor, memory: Tensor, plan: FloorPlan | None) -> Percept:
        if plan is None:
            raise InputError("this policy reads the map: call `policy.step(obs, memory, plan=env.floor_plan)`")
        return self.read(Readings.observed(self.task, obs), memory, plan)

    def read(self, readings: Readings, memory: Tensor, plan: FloorPlan) -> Percept:
        before = Memory(*memory.unbind(-1))
        inputs, axis, gaze, following = tracking.perceive(plan, readings, before, self.task.agents.radius[1])
        return Percept(inputs.movedim(0, -1), axis, torch.stack(following, -1), gaze)

    def remember(self, percept: Percept) -> Tensor:
        assert percept.gaze is not None
        before = Memory(*percept.memory.unbind(-1))
        return torch.stack(tracking.remember(before, percept.gaze, self._detect(percept.inputs)), -1)

    def with_perception_loss(self, loss: Tensor, inputs: Tensor) -> Tensor:
        sighted = inputs[..., self.input_size : self.input_size + SIGHTING].float()
        return loss + tracking.detection_loss(self._detect(inputs), sighted)

    def _detect(self, inputs: Tensor) -> Tensor:
        return self.detector(inputs[..., :DETECTOR_INPUTS]).float()


def make_actor(task: Task, network: Network) -> Actor:
    return (RobotActor if task.has_twist_drive else Actor)(task, network)
