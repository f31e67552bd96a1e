"""The ROS 2 node around a Driver: `python -m experiments.robot.node --ros-args ...`. docs/robots.md has its topics."""

import contextlib
import math
import signal
import sys
from typing import Any

import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import LaserScan
from std_msgs.msg import String

from envsim.errors import InputError
from experiments.robot.driver import STOP, Driver, Status
from experiments.robot.odometry import DeadReckoning, Stamped

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class PusherNode(Node):
    def __init__(self) -> None:
        super().__init__("popt_pusher")
        self._driver = Driver(
            self._setting("policy", str), self._setting("map", str), self._setting("max_age", float, 0.5)
        )
        job = self._setting("pickup", list), self._setting("goal", list), self._setting("tolerance", float, 0.15)
        self._driver.start(*job, box=self._setting("box", list, []) or None)
        self._scan_yaw = self._setting("scan_yaw", float, 0.0)
        self._is_stamped = self._setting("stamped", bool, True)
        self._base_frame = self._setting("base_frame", str, "base_link")

        self._poses, self._status = DeadReckoning(), Status.IDLE
        self._latest: dict[type, tuple[Any, float]] = {}  # each message, with the time from which its age counts
        self._commands = self.create_publisher(TwistStamped if self._is_stamped else Twist, "cmd_vel", 1)
        self._statuses = self.create_publisher(String, "~/status", LATCHED)
        self.create_subscription(LaserScan, "scan", self._keep, qos_profile_sensor_data)
        self.create_subscription(Odometry, "odom", self._on_odometry, qos_profile_sensor_data)
        for quality in LATCHED, qos_profile_sensor_data:  # AMCL keeps its last pose for late comers; others do not
            self.create_subscription(PoseWithCovarianceStamped, "amcl_pose", self._on_fix, quality)
        self.create_timer(self._driver.period, self._drive)

    def command(self, speed: float, turn_rate: float) -> None:
        message = TwistStamped()
        message.header.stamp, message.header.frame_id = self.get_clock().now().to_msg(), self._base_frame
        message.twist.linear.x, message.twist.angular.z = speed, turn_rate
        self._commands.publish(message if self._is_stamped else message.twist)

    def _setting(self, name: str, kind: type, default: Any = None) -> Any:
        value = self.declare_parameter(name, None, ParameterDescriptor(read_only=True, dynamic_typing=True)).value
        if value is None and default is None:
            raise InputError(f"the parameter '{name}' is missing: add -p {name}:=... after --ros-args")
        if not (value is None or isinstance(value, (float, int) if kind is float else kind)):
            raise InputError(f"the parameter '{name}' must be a {kind.__name__}, not {value!r}")
        return default if value is None else value

    def _now(self) -> float:
        return self.get_clock().now().nanoseconds / 1e9

    def _keep(self, message: LaserScan | Odometry) -> None:
        self._latest[type(message)] = message, min(_time_of(message), self._now())  # its clock may be ahead

    def _on_odometry(self, message: Odometry) -> None:
        self._keep(message)
        self._poses.add_odometry(_stamped(message))

    def _on_fix(self, message: PoseWithCovarianceStamped) -> None:
        self._poses.add_fix(_stamped(message))

    def _drive(self) -> None:
        command, status = STOP, Status.STALE
        if len(self._latest) == 2 and self._poses.is_current:
            (scan, scanned), (odometry, measured) = self._latest[LaserScan], self._latest[Odometry]
            command = self._driver(
                scan.ranges,
                self._poses.pose_at(_time_of(odometry)),
                (odometry.twist.twist.linear.x, odometry.twist.twist.angular.z),
                age=self._now() - min(scanned, measured),
                scan_pose=self._poses.pose_at(_time_of(scan)),
                angle_min=scan.angle_min + self._scan_yaw,
                angle_increment=scan.angle_increment,
                range_min=scan.range_min,
                range_max=scan.range_max,
            )
            status = self._driver.status
        self.command(*command)
        if status != self._status:
            self._status = status
            self._statuses.publish(String(data=status.value))
            self.get_logger().info(status.value)


def _time_of(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def _stamped(message: Odometry | PoseWithCovarianceStamped) -> Stamped:
    place, turn = message.pose.pose.position, message.pose.pose.orientation
    heading = math.atan2(2 * (turn.w * turn.z + turn.x * turn.y), 1 - 2 * (turn.y**2 + turn.z**2))
    return Stamped(_time_of(message), complex(place.x, place.y), heading)


def main() -> int:
    # rclpy's own handlers would shut down before the last stop is sent, and a base keeps its last command.
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    for ending in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    try:
        node = PusherNode()
    except (InputError, OSError) as error:
        print(f"popt: {error}", file=sys.stderr)
        return 2
    try:
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                rclpy.spin_once(node, timeout_sec=0.1)  # or a signal would wait for the next message
    finally:
        node.command(*STOP)
        node.destroy_node()
        rclpy.shutdown()
    return 0


if __name__ == "__main__":
    sys.exit(main())
