"""Scans as drivers give them, and whether the scanner still works."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envsim.errors import InputError

SURE_SHARE = 0.7  # of its range, within which a working scanner cannot miss everything
FROZEN_CALLS, FROZEN_TRAVEL, FROZEN_TURN = 8, 0.08, 0.25  # with one scan, while the robot moves so many m or rad


class Scan(NamedTuple):
    ranges: NDArray[np.float64]
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float

    @staticmethod
    def of(
        ranges: ArrayLike,
        angle_min: float,
        angle_max: float | None,
        angle_increment: float | None,
        range_min: float,
        range_max: float,
    ) -> "Scan":
        ranges = np.array(ranges, float)  # a copy, since a driver may fill the same buffer again
        if ranges.ndim != 1:
            raise InputError(f"ranges must be one list of numbers, not of shape {list(ranges.shape)}")
        ranges = ranges if len(ranges) > 1 else np.full(2, np.nan)
        if angle_increment is None:
            angle_increment = (
                math.tau / len(ranges) if angle_max is None else (angle_max - angle_min) / (len(ranges) - 1)
            )
        return Scan(ranges, angle_min, angle_increment, range_min, range_max)

    @property
    def nearest(self) -> float:
        """Infinite if nothing was hit."""
        return self.ranges[(self.ranges > self.range_min) & (self.ranges < self.range_max)].min(initial=math.inf)

    @property
    def is_well_formed(self) -> bool:
        has_angles = abs(self.angle_min) <= 2 * math.tau and 0 < abs(self.angle_increment) <= math.pi
        return has_angles and 0 <= self.range_min < self.range_max


class ScannerWatch:
    """A scanner is slower than the calls, so one scan may come several times."""

    def __init__(self, usual_range: float) -> None:
        self._usual_range, self._ranges, self._calls, self._last_nearest = usual_range, np.zeros(0), 0, math.inf
        self.pose = np.zeros(3)
        """At which the present scan first came."""

    def has_failed(self, scan: Scan, pose: NDArray[np.float64], wall_distance: float) -> bool:
        if not np.array_equal(scan.ranges, self._ranges, equal_nan=True):
            self._ranges, self._calls, self.pose = scan.ranges, 0, pose
        self._calls += 1
        if not scan.is_well_formed:
            return True
        if (nearest := scan.nearest) == math.inf:  # which is no fault in the middle of a large hall
            return min(wall_distance, self._last_nearest) < SURE_SHARE * min(scan.range_max, self._usual_range)
        self._last_nearest = nearest
        travel, turn = math.dist(pose[:2], self.pose[:2]), abs(math.remainder(pose[2] - self.pose[2], math.tau))
        return self._calls > FROZEN_CALLS and (travel > FROZEN_TRAVEL or turn > FROZEN_TURN)
