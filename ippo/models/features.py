"""From raw observations to network inputs. This is part of the policy, and is saved with it."""

import math

import torch
from torch import Tensor

from envsim.compile.hints import stored
from envsim.config.task import Task
from envsim.geometry.vec import Vec
from envsim.sensors.lidar import HIT_CLASSES
from envsim.terms.observations import observation_layout, observation_size
from ippo.models import scans
from ippo.models.bodies import TYPICAL_SPEED, body_inputs
from ippo.settings import Network


class Features:
    """Bodies, if there are any, come first. A GNN's inputs end with the agent's position and frame in the world."""

    def __init__(self, task: Task, network: Network) -> None:
        self._layout, self._rays, self._range = observation_layout(task), task.lidar.rays, task.lidar.range
        self._summarises_scan, self._in_detail = network.scan_summary, network.scan_detail
        self._in_goal_frame = network.goal_frame and task.observation.kind in ("popt", "neighbours")
        self._ends_with_pose = network.encoder == "gnn"
        self.size = self(torch.zeros(1, observation_size(task)))[0].shape[-1]

    def __repr__(self) -> str:
        return f"Features({vars(self)})"

    def __call__(self, obs: Tensor) -> tuple[Tensor, Vec]:
        """Inputs [..., size], and the x axis, in the world, of the frame that they and the actions are in."""
        fields = {name: obs[..., place] for name, place in self._layout.items()}
        axis = Vec(torch.ones_like(obs[..., 0]), torch.zeros_like(obs[..., 0]))
        if self._in_goal_frame:
            axis = self._face_goal(fields)
        fields["velocity"] = fields["velocity"] / TYPICAL_SPEED
        if "ranges" in fields:
            self._read_scan(fields)
        if "neighbours" in fields:
            fields = {"bodies": body_inputs(fields.pop("neighbours"), axis)} | fields
        pose = [obs[..., self._layout["position"]], axis.stack(-1)] if self._ends_with_pose else []
        return torch.cat([*fields.values(), *pose], -1), axis

    def _read_scan(self, fields: dict[str, Tensor]) -> None:
        ranges = fields["ranges"]
        if self._in_detail:
            goal = Vec(*fields["goal"].unbind(-1)) if self._in_goal_frame else None
            fields["ranges"] = scans.detailed_summary(ranges, fields.pop("ray_classes", None), self._range, goal)
            velocity = Vec(*fields["velocity"].unbind(-1))
            fields["heading"] = (velocity * (1 / (velocity.length() + 0.15))).stack(-1)
        else:
            fields["ranges"] = scans.summary(ranges, self._range) if self._summarises_scan else self._range - ranges
        if "ray_classes" in fields:
            fields["ray_classes"] = (fields["ray_classes"] == HIT_CLASSES.index("payload")).float()

    def _face_goal(self, fields: dict[str, Tensor]) -> Vec:
        """Turns `fields` by the whole number of rays that points ray 0 nearest to the goal.

        Every layout then looks alike, so that what is learnt for one goal holds for all.
        """
        goal, position, velocity = (Vec(*fields[name].unbind(-1)) for name in ("goal", "position", "velocity"))
        ray_angle = 2 * math.pi / self._rays
        first_ray = stored(((goal - position).angle() / ray_angle).round())
        axis = Vec.at_angle(first_ray * ray_angle)
        # Negative indices count from the end, which wraps the scan round.
        first_index = (first_ray.nan_to_num().long() % self._rays - self._rays)[..., None]
        order = stored(first_index) + torch.arange(self._rays, device=first_ray.device)
        for name in {"ranges", "ray_classes"} & fields.keys():
            rows = fields[name].reshape(-1, self._rays)
            each_row = torch.arange(rows.shape[0], device=rows.device)[:, None]
            fields[name] = stored(rows[each_row, order.reshape(rows.shape)].view(order.shape))
        fields["goal"] = (goal - position).seen_from(axis).stack(-1)
        fields["velocity"] = velocity.seen_from(axis).stack(-1)
        fields["position"] = position.seen_from(axis).stack(-1)
        fields["axis"] = axis.stack(-1)  # the walls and a payload that cannot turn keep to the world's axes
        return axis
