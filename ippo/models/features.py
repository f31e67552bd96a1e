"""From raw observations to network inputs. This is part of the policy, and is saved with it."""

import math

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.config.task import Task
from envsim.geometry.vec import Vec
from envsim.sensors.lidar import HIT_CLASSES
from envsim.terms.observations import observation_layout, observation_size
from ippo.models import moments, scans
from ippo.models.bodies import TYPICAL_SPEED, body_inputs
from ippo.settings import Network


class Features:
    """Bodies, if there are any, come first. A GNN's inputs end with the agent's position and frame in the world."""

    def __init__(self, task: Task, network: Network) -> None:
        self._layout, self._rays, self._range = observation_layout(task), task.lidar.rays, task.lidar.range
        self._network, self._teammate_width = network, 2 * task.agents.radius[1]
        self._in_goal_frame = network.goal_frame and task.observation.kind in ("popt", "neighbours")
        self._reads_each_ray = not network.scan_summary or network.scan_detail or network.scan_flatness
        self.size = self(torch.zeros(1, observation_size(task)))[0].shape[-1]

    def __call__(self, obs: Tensor) -> tuple[Tensor, Vec]:
        """Inputs [..., size], and the x axis, in the world, of the frame that they and the actions are in."""
        fields = {name: obs[..., place] for name, place in self._layout.items()}
        if "ranges" in fields:  # by REP 117, +inf and NaN are no hit, and -inf is too close to measure
            fields["ranges"] = torch.where(fields["ranges"] < self._range, fields["ranges"].relu(), self._range)
        axis = Vec(torch.ones_like(obs[..., 0]), torch.zeros_like(obs[..., 0]))
        if self._in_goal_frame:
            axis = self._face_goal(fields)
        fields["velocity"] = fields["velocity"] / TYPICAL_SPEED
        if "ranges" in fields:
            self._read_scan(fields, axis)
        if "neighbours" in fields:
            fields = {"nearest bodies": body_inputs(fields.pop("neighbours"), axis)} | fields
        pose = [obs[..., self._layout["position"]], axis.stack(-1)] if self._network.encoder == "gnn" else []
        if self._reads_each_ray:
            return torch.cat([*fields.values(), *pose], -1), axis
        # Compiled, each input is then worked out for many envs at once, and all are transposed together.
        return torch.cat([field.movedim(-1, 0) for field in (*fields.values(), *pose)]).movedim(0, -1), axis

    def _read_scan(self, fields: dict[str, Tensor], axis: Vec) -> None:
        ranges, network = fields["ranges"], self._network
        goal = Vec(*fields["goal"].unbind(-1)) if self._in_goal_frame else None
        if not self._reads_each_ray:
            classes = fields.pop("ray_classes", None)
            fields["ranges"] = moments.summary(
                moments.Scan(ranges, self._range), classes, self._teammate_width, axis, goal
            )
        elif network.scan_detail:
            classes = fields.pop("ray_classes", None)
            if network.scan_segments and classes is None:
                fields["ranges"] = scans.segmented_summary(ranges, self._range, goal)
            else:
                fields["ranges"] = scans.detailed_summary(ranges, classes, self._range, goal)
            velocity = Vec(*fields["velocity"].unbind(-1))
            fields["direction of travel"] = (velocity * (1 / (velocity.length() + 0.15))).stack(-1)
        else:
            fields["ranges"] = (
                scans.flatness_summary(ranges, self._range) if network.scan_summary else self._range - ranges
            )
        if "ray_classes" in fields:
            fields["ray_classes"] = (fields["ray_classes"] == HIT_CLASSES.index("payload")).float()

    def _face_goal(self, fields: dict[str, Tensor]) -> Vec:
        """Turns `fields` so that x points at the goal. Every layout then looks alike, so one lesson serves all."""
        goal, position, velocity = (Vec(*fields[name].unbind(-1)) for name in ("goal", "position", "velocity"))
        ray_angle = 2 * math.pi / self._rays
        first_ray = materialise(((goal - position).angle() / ray_angle).round())  # whole rays, so that a scan can roll
        axis = Vec.at_angle(first_ray * ray_angle).materialise()
        if self._reads_each_ray:
            fields |= {name: _rolled(fields[name], first_ray) for name in ("ranges", "ray_classes") if name in fields}
        fields["goal"] = _as_field((goal - position).inverse_rotate(axis))
        fields["velocity"] = _as_field(velocity.inverse_rotate(axis))
        if self._network.absolute_pose:
            fields["position"] = _as_field(position.inverse_rotate(axis))
            fields["goal axis"] = _as_field(axis)  # the walls and a payload that cannot turn keep to the world's axes
        else:
            del fields["position"]
        return axis


def _as_field(vector: Vec) -> Tensor:
    """[..., 2], with each component in one piece of memory."""
    return vector.stack().movedim(0, -1)


def _rolled(scan: Tensor, first_ray: Tensor) -> Tensor:
    rays, rows = scan.shape[-1], materialise(scan).view(-1, scan.shape[-1])
    # Negative indices count from the end, which wraps the scan round.
    first_index = (first_ray.nan_to_num().long() % rays - rays)[..., None]
    order = materialise(first_index) + torch.arange(rays, device=scan.device)
    each_row = torch.arange(rows.shape[0], device=scan.device)[:, None]
    return materialise(rows[each_row, order.reshape(rows.shape)].view(order.shape))
