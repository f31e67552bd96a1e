"""From raw observations to network inputs. This is part of the policy, and is saved with it."""

import math

import torch
from torch import Tensor

from envsim.lidar import HIT_CLASSES
from envsim.observations import observation_layout, observation_size
from envsim.task import Task
from envsim.vec import Vec
from ippo.settings import Network

TYPICAL_SPEED = 0.4  # m/s


class Features:
    def __init__(self, task: Task, network: Network) -> None:
        self._layout, self._rays, self._range = observation_layout(task), task.lidar.rays, task.lidar.range
        self._near_range = network.near_range
        self._in_goal_frame = network.goal_frame and task.observation.kind == "popt"
        self.size = self(torch.zeros(1, observation_size(task)))[0].shape[-1]

    def __call__(self, obs: Tensor) -> tuple[Tensor, Vec]:
        """Inputs [..., size], and the x axis, in the world, of the frame that they and the actions are in."""
        fields = {name: obs[..., place] for name, place in self._layout.items()}
        axis = Vec(torch.ones_like(obs[..., 0]), torch.zeros_like(obs[..., 0]))
        if self._in_goal_frame:
            axis = self._face_goal(fields)
        fields["velocity"] = fields["velocity"] / TYPICAL_SPEED
        if "ranges" in fields:
            ranges = fields["ranges"]
            fields["ranges"] = (ranges / -self._near_range).exp() if self._near_range else self._range - ranges
            import os
            F=os.environ.get("F","")
            if "i" in F: fields["ranges"] = self._near_range/(self._near_range+ranges) - self._near_range/(self._near_range+2)
            if "b" in F: fields["far"] = (1-ranges/2).unflatten(-1,(-1,3)).amax(-1)
            if "c" in F: fields["far"] = (1-ranges/2)
            if "o" in F:
                p=1-ranges/2; p=torch.minimum(p,p.roll(1,-1)); fields["far2"]=p.unflatten(-1,(-1,3)).amax(-1)
        if "ray_classes" in fields:
            fields["ray_classes"] = (fields["ray_classes"] == HIT_CLASSES.index("payload")).float()
        return torch.cat(list(fields.values()), -1), axis

    def _face_goal(self, fields: dict[str, Tensor]) -> Vec:
        """Turns `fields` by the whole number of rays that points ray 0 nearest to the goal.

        Every layout then looks alike, so that what is learnt for one goal holds for all.
        """
        goal, position, velocity = (Vec(*fields[name].unbind(-1)) for name in ("goal", "position", "velocity"))
        ray_angle = 2 * math.pi / self._rays
        first_ray = ((goal - position).angle() / ray_angle).round()
        axis = Vec.at_angle(first_ray * ray_angle)
        order = (first_ray.long()[..., None] + torch.arange(self._rays, device=first_ray.device)) % self._rays
        for name in {"ranges", "ray_classes"} & fields.keys():
            fields[name] = fields[name].gather(-1, order)
        fields["goal"] = (goal - position).seen_from(axis).stack(-1)
        fields["velocity"] = velocity.seen_from(axis).stack(-1)
        fields["position"] = position.seen_from(axis).stack(-1)
        fields["axis"] = axis.stack(-1)  # the walls and a payload that cannot turn keep to the world's axes
        return axis
