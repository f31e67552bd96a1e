"""One robot's controller: the exported policy, the routes that it follows, and every reason to stop."""

import dataclasses
import enum
import math
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envsim.errors import InputError
from envsim.maps.grid import Points
from envsim.maps.roadmap import Tree, agent_roadmap, payload_roadmap, route
from envsim.maps.ros import read_map
from experiments.robot.exported import Decision, ExportedPolicy
from experiments.robot.scanner import Scan, ScannerWatch

STOP = 0.0, 0.0
RELOCALISED = 0.5  # m between two poses, after which the robot's own route is planned again
SETTLED_CALLS = 3  # with the box within the tolerance
NEARLY, NEARLY_CALLS = 0.05, 50  # m more, where it stands once the other pushers have stopped
STUCK_TRAVEL, STUCK_CALLS = 0.5, 300  # m that a search must gain in so many calls


class Status(enum.StrEnum):
    """It moves only while searching or pushing."""

    IDLE = "idle"
    SEARCHING = "searching"
    PUSHING = "pushing"
    ARRIVED = "arrived"
    BOX_NOT_FOUND = "box_not_found"
    POSE_NOT_FINITE = "pose_not_finite"
    STALE = "stale"
    SCANNER_FAILED = "scanner_failed"
    NO_ROUTE = "no_route"


@dataclass
class _Job:
    route: Points
    to_pickup: Tree
    tolerance: float
    memory: NDArray[np.float32]
    approach: Points | None = None
    position: Points | None = None  # at the last call
    search_start: Points | None = None  # where the search last made progress
    search_calls: int = 0
    settled_calls: int = 0
    nearly_calls: int = 0


class Driver:
    """Call it every `period` seconds. Readings older than `max_age` seconds stop the robot."""

    def __init__(self, policy: str | os.PathLike[str], map: str | os.PathLike[str], max_age: float = 0.5) -> None:
        if not max_age > 0:
            raise InputError(f"max_age must be above 0 s, not {max_age}")
        self._policy, self._max_age, grid = ExportedPolicy(policy), max_age, read_map(os.fspath(map))
        facts = self._policy.facts
        # The policy computes in float32, so it is given places from the map's corner, however far off the origin is.
        self._corner, self._grid = np.array(grid.corner), dataclasses.replace(grid, corner=(0.0, 0.0))
        self._plan = dict(zip(("clearances", "frame"), self._grid.as_floor_plan(), strict=True))
        self._radius, self._on_map = float(np.max(facts["agent"]["radius_m"])), grid
        self._roadmap = agent_roadmap(grid, self._radius)
        self._limits = np.array([facts["top_speed_m_s"], facts["top_turn_rate_rad_s"]])
        self._job: _Job | None = None
        self.period: float = facts["step_s"]
        self.status = Status.IDLE
        self.box: tuple[float, float] | None = None
        """Where it sees the box, in the map's frame."""

    def start(self, pickup: ArrayLike, goal: ArrayLike, tolerance: float = 0.15, box: ArrayLike | None = None) -> None:
        """Places are x, y in the map's frame. `box` is its two sides in m; without it, routes fit the largest."""
        self.stop()
        pickup, goal = _numbers("pickup", pickup, 2), _numbers("goal", goal, 2)
        sides = None if box is None else _numbers("box", box, 2)
        if not np.isfinite([*pickup, *goal]).all():
            raise InputError("pickup and goal must be finite")
        if not 0 < tolerance < math.inf or not (sides is None or ((sides > 0) & (sides < math.inf)).all()):
            raise InputError("tolerance and the sides of the box must be above 0 m")
        reach = self._policy.facts["payload_radius_m"] if sides is None else math.hypot(*sides) / 2
        for_box = payload_roadmap(self._on_map, reach, self._radius)
        (way,) = for_box.routes_between(pickup, goal[None], ("pickup", "goal"), outwards=True)
        to_pickup = self._roadmap.tree(int(self._roadmap.nearest(pickup)))
        self._job, self.status = _Job(way, to_pickup, tolerance, self._policy.blank_memory()), Status.SEARCHING
        self._scanner = ScannerWatch(self._policy.facts["lidar_range_m"])

    def stop(self) -> None:
        """Ends the job."""
        self._job, self.status, self.box = None, Status.IDLE, None

    def __call__(
        self,
        ranges: ArrayLike,
        pose: ArrayLike,
        twist: ArrayLike,
        *,
        age: float = 0.0,
        scan_pose: ArrayLike | None = None,
        angle_min: float = 0.0,
        angle_max: float | None = None,
        angle_increment: float | None = None,
        range_min: float = 0.0,
        range_max: float = math.inf,
    ) -> tuple[float, float]:
        """The speed in m/s and the turn rate in rad/s. `pose` is x, y and the heading; `twist` is as the result.

        `age` is that of the oldest reading, in s. `scan_pose` is the pose at the time of the scan; without it, that is
        the pose that first came with this scan. The other keywords are LaserScan's, with angles from the heading.
        """
        pose, twist = _numbers("pose", pose, 3), _numbers("twist", twist, 2)
        then = pose if scan_pose is None else _numbers("scan_pose", scan_pose, 3)
        scan = Scan.of(ranges, angle_min, angle_max, angle_increment, range_min, range_max)
        if self._job is None or self.status == Status.ARRIVED:
            return STOP
        if fault := self._fault(self._job, scan, pose, twist, then, age):
            self.status, self.box = fault, None
            return STOP
        decision = self._decide(self._job, scan, pose, twist, self._scanner.pose if scan_pose is None else then)
        self.status = self._progress(self._job, decision, pose[:2])
        if self.status not in (Status.SEARCHING, Status.PUSHING):
            return STOP
        speed, turn_rate = np.clip(np.nan_to_num(decision.command.astype(float)), -self._limits, self._limits)
        return float(speed), float(turn_rate)

    def _fault(self, job: _Job, scan: Scan, pose: Points, twist: Points, then: Points, age: float) -> Status | None:
        if not age <= self._max_age:
            return Status.STALE
        if not np.isfinite([*pose, *twist, *then]).all():
            return Status.POSE_NOT_FINITE
        position, wall_distance = pose[:2], float(self._on_map.clearance_at(pose[:2]))
        if job.position is None or job.approach is None or math.dist(position, job.position) > RELOCALISED:
            job.approach, job.memory = self._approach(job, position), self._policy.blank_memory()
        job.position = position
        if job.approach is None or wall_distance < -self._radius:
            return Status.NO_ROUTE
        return Status.SCANNER_FAILED if self._scanner.has_failed(scan, pose, wall_distance) else None

    def _approach(self, job: _Job, position: Points) -> Points | None:
        node = job.to_pickup.own(self._roadmap.nearest(position[None]))
        return None if node[0] < 0 else route(job.to_pickup.paths(node), position, job.route[0])[0]

    def _decide(self, job: _Job, scan: Scan, pose: Points, twist: Points, scan_pose: Points) -> Decision:
        def local(pose: Points) -> list[float]:
            return [*(pose[:2] - self._corner), math.remainder(pose[2], math.tau)]

        assert job.approach is not None
        way, approach = ((points - self._corner).T.ravel() for points in (job.route, job.approach))
        sensed: dict[str, ArrayLike] = {
            "ranges": scan.ranges,
            "scanner": scan[1:],
            "pose": local(pose),
            "scan_pose": local(scan_pose),
        }
        decision = self._policy(**sensed, twist=twist, route=way, approach=approach, memory=job.memory, **self._plan)
        job.memory = decision.next_memory
        return decision

    def _progress(self, job: _Job, decision: Decision, position: Points) -> Status:
        is_in_view, (x, y) = decision.payload[2] > 0, (decision.payload[:2] + self._corner).tolist()
        self.box = (x, y) if is_in_view else None
        if is_in_view or job.search_start is None or math.dist(position, job.search_start) > STUCK_TRAVEL:
            job.search_start, job.search_calls = position, 0
        job.search_calls += 1
        left = math.dist(self.box, job.route[-1]) if self.box else math.inf
        job.settled_calls = job.settled_calls + 1 if left < job.tolerance else 0
        job.nearly_calls = job.nearly_calls + 1 if left < job.tolerance + NEARLY else 0
        if job.settled_calls >= SETTLED_CALLS or job.nearly_calls >= NEARLY_CALLS:
            return Status.ARRIVED
        if decision.has_searched_everywhere or job.search_calls > STUCK_CALLS:
            return Status.BOX_NOT_FOUND
        return Status.PUSHING if is_in_view else Status.SEARCHING


def _numbers(name: str, given: ArrayLike, count: int) -> NDArray[np.float64]:
    try:
        return np.array(given, float).reshape(count)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be {count} numbers, not {given!r}") from None
