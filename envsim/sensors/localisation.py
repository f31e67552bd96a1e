"""Where an agent believes that it is, and how fast its wheels say that it goes."""

import math

from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.sensors.noise import agent_keys, standard_normal
from envsim.state import State

DRIFT_TIME = 10.0  # s in which all but 1 / e of an error is forgotten


def drift(state: State, dt: Tensor) -> State:
    """One step of an Ornstein-Uhlenbeck process, which keeps each error's standard deviation."""
    errors, keys, kept = state.pose_errors, agent_keys(state), (-dt / DRIFT_TIME).exp()
    x, y, heading = (standard_normal(keys, draw) * (1 - kept.square()).sqrt() for draw in range(3))
    position = errors.position * kept + Vec(x, y) * errors.position_std
    return state.replace(
        pose_errors=errors._replace(position=position, heading=errors.heading * kept + heading * errors.heading_std)
    )


def believed_position(state: State) -> Vec:
    return state.agents.position + state.pose_errors.position if "pose_errors" in state else state.agents.position


def believed_pose(state: State) -> list[Tensor]:
    """x, y, and a heading within half a turn of 0."""
    heading = state.wheels.heading + state.pose_errors.heading
    return [*believed_position(state), heading - 2 * math.pi * (heading / (2 * math.pi)).round()]


def odometry(state: State) -> Vec:
    """Speed and turn rate."""
    motors, drive = state.motors, state.drive_properties
    return Vec((motors.left + motors.right) / 2, (motors.right - motors.left) / drive.track) * (
        1 + drive.odometry_error
    )
