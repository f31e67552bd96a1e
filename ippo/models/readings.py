"""What a wheeled robot knows at one moment, whether that comes from the simulator or from its own drivers."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.config.task import Task
from envsim.geometry.vec import Vec
from envsim.terms.observations import observation_layout

NO_HIT = 100.0  # m
BEAM = math.radians(1)  # between the two rays of which the nearer counts, so that one lost ray leaves no hole


class Scan(NamedTuple):
    """With the names of ROS's LaserScan. Rays are picked by their angle, so any count and any field of view serve."""

    ranges: Tensor  # [rays, ...] in m
    angle_min: Tensor | float  # rad, anticlockwise from the robot's heading
    angle_increment: Tensor | float
    range_min: Tensor | float
    range_max: Tensor | float

    def along(self, angles: Tensor) -> Tensor:
        """The ranges [some, ...] at these angles from the heading."""
        return materialise(torch.minimum(self._nearest_ray(angles - BEAM / 2), self._nearest_ray(angles + BEAM / 2)))

    def _nearest_ray(self, angles: Tensor) -> Tensor:
        rays, per_turn = self.ranges.shape[0], 2 * math.pi / (self.angle_increment**2) ** 0.5
        turns = ((angles - self.angle_min) / self.angle_increment + 0.5) / per_turn
        place = (turns - turns.floor()) * per_turn
        is_covered = place < rays  # and a number
        ranges = self.ranges.gather(0, torch.where(is_covered, place, 0.0).long())
        # Drivers give 0, NaN or either infinity for a miss and for a hit that is too close. Each is a gap.
        return torch.where(is_covered & (ranges > self.range_min) & (ranges < self.range_max), ranges, NO_HIT)


class Readings(NamedTuple):
    """Tensors have the shape of the batch, after the axis of a route's points or a scan's rays."""

    position: Vec
    heading: Tensor
    twist: Vec
    scan_position: Vec
    scan_heading: Tensor
    route: Vec
    approach: Vec
    scan: Scan

    @staticmethod
    def of(pose: Tensor, twist: Tensor, scan_pose: Tensor, route: Tensor, approach: Tensor, scan: Scan) -> Readings:
        """From the observation terms of those names, each [numbers, ...]."""
        way, own_way = (Vec(*points.chunk(2)) for points in (route, approach))
        return Readings(Vec(*pose[:2]), pose[2], Vec(*twist), Vec(*scan_pose[:2]), scan_pose[2], way, own_way, scan)

    @staticmethod
    def observed(task: Task, obs: Tensor) -> Readings:
        fields = {name: obs[..., place].movedim(-1, 0) for name, place in observation_layout(task).items()}
        scan = Scan(fields["ranges"], 0.0, 2 * math.pi / task.lidar.rays, 0.0, task.lidar.range * (1 - 1e-6))
        return Readings.of(
            fields["pose"], fields["twist"], fields["scan_pose"], fields["route"], fields["approach"], scan
        )
