"""A twist drive: two wheels that keep their commanded speeds, and grip the floor with Coulomb friction.

A robot that is held up therefore pushes with its traction while its wheels spin, and can then neither steer nor resist
a shove from the side.
"""

from typing import NamedTuple

from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.vec import Vec
from envsim.parts import DriveProperties, Motors
from envsim.state import State


def wheel_speeds(action: Vec, drive: DriveProperties) -> Vec:
    """Left and right in m/s, from shares of the top speed and of the turn rate."""
    speed, turning = action.x * drive.top_speed, action.y * drive.turn_rate * drive.track / 2
    return Vec(*(wheel.clamp(-drive.top_speed, drive.top_speed) for wheel in (speed - turning, speed + turning)))


class Rolling(NamedTuple):
    """[agents, envs]: what a substep changes."""

    heading: Tensor
    motors: Motors

    def loaded(self, load: Vec) -> Rolling:
        return Rolling(self.heading, self.motors._replace(load=load))


class TwistDrive(NamedTuple):
    """[agents, envs]. Impulses are per unit of the robot's mass."""

    commanded: Vec  # m/s of the left and the right wheel
    speed_step: Tensor  # m/s that a wheel can gain in a substep
    grip: Tensor  # the largest impulse of one wheel in a substep
    track: Tensor
    inertia: Tensor  # m^2, of a uniform disc

    @staticmethod
    def of(state: State, commanded: Vec, h: Tensor, per_newton: Tensor) -> TwistDrive:
        agents, drive = state.agent_properties, state.drive_properties
        grip = agents.capacity * per_newton / 2
        return TwistDrive(commanded, drive.acceleration * h, grip, drive.track, agents.radius.square() / 2)

    def roll(self, velocity: Vec, now: Rolling, h: Tensor) -> tuple[Vec, Rolling]:
        """One substep. Each wheel gives the impulse that would end its slip, as far as its grip allows."""
        left, right = (
            materialise(speed + (wanted - speed).clamp(-self.speed_step, self.speed_step))
            for speed, wanted in zip(now.motors[:2], self.commanded, strict=True)
        )
        forward = Vec.at_angle(now.heading).materialise()
        # Expecting the last load again is a warm start. Without it, wheels would creep under any steady load.
        expected = (velocity + now.motors.load).inverse_rotate(forward)
        shared = Vec((left + right) / 2 - expected.x, -expected.y) * 0.5
        turning = ((right - left) / self.track - now.motors.spin) * self.inertia / self.track
        on_left, on_right = (self._gripped(Vec(shared.x + side * turning, shared.y)) for side in (-1, 1))
        spin = materialise(now.motors.spin + (on_right.x - on_left.x) * self.track / (2 * self.inertia))
        velocity = (velocity + (on_left + on_right).rotate(forward)).materialise()
        return velocity, Rolling(now.heading + spin * h, Motors(left, right, spin, now.motors.load))

    def _gripped(self, impulse: Vec) -> Vec:
        return (impulse * (self.grip / (self.grip + (impulse.length() - self.grip).relu()))).materialise()
