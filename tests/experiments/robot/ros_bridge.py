"""Stands in for the robots' own ROS drivers. It runs in the ROS environment, in a network namespace of its own.

Each line of input is JSON: the time, and each robot's readings. It answers with a line of commands and statuses.
"""

import fcntl
import json
import math
import socket
import struct
import subprocess
import sys
import time

import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import String

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SET_INTERFACE_FLAGS, UP = 0x8914, 1
ODOMETRY_FRAME = 5 - 3j, 1.0  # its origin and its turn, so that odometry alone is far from the map's frame


class Robot:
    """Odd ones take a TwistStamped, and have a scanner that is mounted a quarter turn round."""

    def __init__(self, node, index, parameters):
        self.is_odd, self.command, self.status, name = index % 2 == 1, None, None, f"/robot{index}"
        own = [f"stamped:={self.is_odd}", f"scan_yaw:={self.is_odd * math.pi / 2}", "use_sim_time:=true", *parameters]
        options = ["--ros-args", "-r", f"__ns:={name}", *(word for each in own for word in ("-p", each))]
        self.process = subprocess.Popen([sys.executable, "-m", "experiments.robot.node", *options], stdout=sys.stderr)
        self.scans = node.create_publisher(LaserScan, f"{name}/scan", qos_profile_sensor_data)
        self.odometry = node.create_publisher(Odometry, f"{name}/odom", 10)
        self.fixes = node.create_publisher(PoseWithCovarianceStamped, f"{name}/amcl_pose", LATCHED)
        node.create_subscription(TwistStamped if self.is_odd else Twist, f"{name}/cmd_vel", self.on_command, 10)
        node.create_subscription(String, f"{name}/popt_pusher/status", self.on_status, LATCHED)

    def on_command(self, message):
        twist = message.twist if self.is_odd else message
        self.command = twist.linear.x, twist.angular.z

    def on_status(self, message):
        self.status = message.data

    def publish(self, stamp, tick, ranges, pose, twist):
        scan = LaserScan(angle_increment=math.tau / 360, range_min=0.1, range_max=3.5)
        scan.ranges = ranges[90:] + ranges[:90] if self.is_odd else ranges
        odometry, fix, (origin, turn) = Odometry(), PoseWithCovarianceStamped(), ODOMETRY_FRAME
        odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = twist
        place(odometry, (complex(*pose[:2]) - origin) * complex(math.cos(turn), -math.sin(turn)), pose[2] - turn)
        place(fix, complex(*pose[:2]), pose[2])
        for publisher, message, every in (self.odometry, odometry, 1), (self.scans, scan, 2), (self.fixes, fix, 6):
            if tick % every == 0:
                message.header.stamp = stamp
                publisher.publish(message)


def place(message, position, heading):
    pose = message.pose.pose
    pose.position.x, pose.position.y = position.real, position.imag
    pose.orientation.z, pose.orientation.w = math.sin(heading / 2), math.cos(heading / 2)


def spin(node, is_done, seconds):
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        rclpy.spin_once(node, timeout_sec=0.002)


def main(count, *parameters):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "not in a namespace"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    rclpy.init()
    node = rclpy.create_node("bridge")
    clock, team = node.create_publisher(Clock, "/clock", 1), [Robot(node, k, parameters) for k in range(int(count))]
    try:
        spin(node, lambda: all(robot.fixes.get_subscription_count() == 2 for robot in team), 90)
        for line in sys.stdin:
            tick, readings = json.loads(line)
            now = Clock(clock=rclpy.time.Time(nanoseconds=(100 + tick) * 10**8).to_msg())
            for robot, own in zip(team, readings or [None] * len(team), strict=True):
                robot.command = None
                if own:
                    robot.publish(now.clock, tick, *own)
            time.sleep(0.01)  # so that the readings come before the timer
            clock.publish(now)
            spin(node, lambda: all(robot.command for robot in team), 1)
            print(json.dumps([[robot.command or (0, 0), robot.status] for robot in team]), flush=True)
    finally:
        for robot in team:
            robot.command = None
            robot.process.terminate()
        spin(node, lambda: all(robot.command for robot in team), 5)
        print(json.dumps([[robot.command, robot.process.wait(20)] for robot in team]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
