"""From raw observations to network inputs. This is part of the policy, and is saved with it."""

import math

import torch
from torch import Tensor

from envsim.layout import stored
from envsim.lidar import HIT_CLASSES
from envsim.observations import observation_layout, observation_size
from envsim.task import Task
from envsim.vec import Vec
from ippo.settings import Network

TYPICAL_SPEED = 0.4  # m/s
NEAR = 0.3  # m: the distance over which closeness falls to 1/e
FLAT = 2.0  # 1/m: a surface that curves less than this is a face, not a teammate


class Features:
    def __init__(self, task: Task, network: Network) -> None:
        self._layout, self._rays, self._range = observation_layout(task), task.lidar.rays, task.lidar.range
        self._summarises_scan = network.scan_summary
        self._in_goal_frame = network.goal_frame and task.observation.kind == "popt"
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
            fields["ranges"] = (
                self._summary(fields["ranges"]) if self._summarises_scan else self._range - fields["ranges"]
            )
        if "ray_classes" in fields:
            fields["ray_classes"] = (fields["ray_classes"] == HIT_CLASSES.index("payload")).float()
        return torch.cat(list(fields.values()), -1), axis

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

    def _summary(self, ranges: Tensor) -> Tensor:
        """Each ray's closeness, negative unless it hits a flat face; then where three kinds of hit are centred.

        The kinds are all hits, those on anything wider than a ray, and those on flat faces. A far payload covers a ray
        or two and a near one hides among teammates, and a small network is slow to work either out from the ranges.
        """
        ray_angle = 2 * math.pi / self._rays
        around = stored(torch.cat([ranges[..., -1:], ranges, ranges[..., :1]], -1))
        before, after = around[..., :-2], around[..., 2:]
        wide = (before < self._range) & ((ranges - before).abs() < 0.02 + 0.15 * ranges)
        # Along a straight line, 1 / range is a sinusoid of the angle, for which this difference vanishes.
        bend = 1 / (before + 1e-6) + 1 / (after + 1e-6) - 2 * math.cos(ray_angle) / (ranges + 1e-6)
        flat = (bend.abs() < FLAT * ray_angle**2) & (torch.maximum(torch.maximum(before, ranges), after) < self._range)

        angles = torch.arange(self._rays, device=ranges.device) * ray_angle
        rays = Vec(stored(angles.cos()), stored(angles.sin()))
        arc = torch.where(ranges < self._range, ranges, 0.0)  # a hit stands for a length of outline in this proportion
        centres = []
        for weight in (arc, arc * wide, (arc + 0.2) * flat):
            total = weight.sum(-1)
            centre = (rays * (weight * ranges)).sum(-1) * (1 / (total + 1e-6))
            bearing, place = centre * (1 / (centre.length() + 0.1)), centre * (2 / (centre.length() + 0.5))
            centres += [bearing.x, bearing.y, place.x, place.y, (0.3 * total).tanh()]
        closeness = (ranges / -NEAR).exp() * torch.where(flat, 1.0, -0.3)
        return torch.cat([closeness, torch.stack(centres, -1)], -1)
