"""A pose in the map at any moment, from a localiser's occasional fixes and the wheels' odometry in between."""

import cmath
import collections
import math
from typing import NamedTuple

KEPT = 500  # readings of the odometry
FARTHEST = 1.0  # m that the wheels may carry a fix, beyond which the localiser is taken to have stopped


class Stamped(NamedTuple):
    time: float  # s
    position: complex  # x + iy in m
    heading: float


class DeadReckoning:
    def __init__(self) -> None:
        self._odometry: collections.deque[Stamped] = collections.deque(maxlen=KEPT)
        self._fix: Stamped | None = None
        self._at_fix: Stamped | None = None  # the odometry nearest to it in time

    def add_odometry(self, reading: Stamped) -> None:
        self._odometry.append(reading)
        if self._fix and (self._at_fix is None or reading.time <= self._fix.time):
            self._at_fix = reading

    def add_fix(self, fix: Stamped) -> None:
        self._fix, self._at_fix = fix, self._nearest(fix.time) if self._odometry else None

    @property
    def is_current(self) -> bool:
        return self._at_fix is not None and not abs(self._odometry[-1].position - self._at_fix.position) > FARTHEST

    def pose_at(self, time: float) -> tuple[float, float, float]:
        """x, y and the heading, or NaN before the first fix."""
        if self._fix is None or self._at_fix is None:
            return math.nan, math.nan, math.nan
        now, turn = self._nearest(time), self._fix.heading - self._at_fix.heading
        position = self._fix.position + (now.position - self._at_fix.position) * cmath.rect(1, turn)
        return position.real, position.imag, now.heading + turn

    def _nearest(self, time: float) -> Stamped:
        return min(self._odometry, key=lambda reading: abs(reading.time - time))
