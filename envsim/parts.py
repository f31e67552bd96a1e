"""The parts of a State. The env axis is last in every tensor, so that one vector instruction serves many envs."""

from typing import NamedTuple

from torch import Tensor

from envsim.geometry.bodies import Bodies
from envsim.geometry.boxes import Boxes
from envsim.geometry.vec import Vec


class Motion(NamedTuple):
    """[agents, envs]. Contacts do not spin agents."""

    position: Vec  # m
    velocity: Vec  # m/s


class AgentProperties(NamedTuple):
    """[agents, envs]."""

    radius: Tensor  # m
    mass: Tensor  # kg
    capacity: Tensor  # N at full action
    lidar_noise: Tensor  # m
    lidar_dropout: Tensor


class Wheels(NamedTuple):
    """[agents, envs], of differential and twist drives."""

    heading: Tensor  # rad


class Motors(NamedTuple):
    """[agents, envs], of twist drives."""

    left: Tensor  # m/s at the wheel's rim
    right: Tensor
    spin: Tensor  # rad/s of the body, which differs from what the wheels say when they slip
    load: Vec  # m/s that contacts added to the robot in the last substep


class DriveProperties(NamedTuple):
    """[agents, envs], of twist drives."""

    top_speed: Tensor  # m/s
    turn_rate: Tensor  # rad/s
    acceleration: Tensor  # m/s^2
    track: Tensor  # m
    odometry_error: Tensor


class Scanners(NamedTuple):
    """[agents, envs], where lidars are not ideal ones at the agents' centres."""

    mount: Tensor  # m ahead
    min_range: Tensor  # m
    field_of_view: Tensor  # rad
    turret_radius: Tensor  # m, if the task has a lidar.teammate_radius


class PoseErrors(NamedTuple):
    """[agents, envs]: what an agent believes, less what is true."""

    position: Vec  # m
    heading: Tensor  # rad
    position_std: Tensor
    heading_std: Tensor


class ScannedAgents(NamedTuple):
    """[agents, envs], at the last scan of lidars with a rate."""

    position: Vec
    heading: Tensor
    position_error: Vec
    heading_error: Tensor


class ScannedScene(NamedTuple):
    """[payloads, envs], likewise."""

    position: Vec  # of the payload
    angle: Tensor
    steps: Tensor
    rate: Tensor  # scans per second


class Route(NamedTuple):
    """A polyline, [points, envs] for the payload and [points, agents, envs] for the team. The last point repeats."""

    points: Vec  # m


class Power(NamedTuple):
    """[agents, envs], where agents have batteries or fail."""

    battery: Tensor  # effort that a full one holds
    charge: Tensor  # share of it that is left
    fails_at: Tensor  # step


class Pending(NamedTuple):
    """[delay, agents, envs], oldest first."""

    actions: Vec


class LastActions(NamedTuple):
    """[agents, envs], for users' observations."""

    actions: Vec


class Latency(NamedTuple):
    """[agents, envs], where they differ or wait for part of a step."""

    steps: Tensor


class RigidMotion(NamedTuple):
    """[payloads, envs]."""

    position: Vec  # m, of the centroid
    velocity: Vec  # m/s
    angle: Tensor  # rad, not wrapped
    spin: Tensor  # rad/s


class PayloadProperties(NamedTuple):
    """[payloads, envs]. Inertia follows from them."""

    shape: Tensor  # index in the task's list
    size: Tensor  # m
    mass: Tensor  # kg
    friction: Tensor  # N per kg, of the floor


class Goals(NamedTuple):
    """[payloads, envs]."""

    position: Vec
    heading: Tensor  # rad


class Obstacles(NamedTuple):
    """[obstacles, envs]: boxes and discs, which swing about their anchors whatever they hit."""

    anchor: Vec
    angle: Tensor  # rad
    half_size: Vec  # m, 0 for a disc
    radius: Tensor  # m, 0 for a box
    sweep: Vec  # m
    phase: Tensor  # rad
    rate: Tensor  # rad per step

    @property
    def bounding_radius(self) -> Tensor:
        return self.half_size.length() + self.radius

    def position(self, steps: Tensor | float) -> Vec:
        return self.anchor + self.sweep * (self.phase + self.rate * steps).sin()

    def velocity(self, steps: Tensor, dt: Tensor) -> Vec:
        """In m/s, through the step that begins at `steps`."""
        return (self.position(steps + 1) - self.position(steps)) * (1 / dt)

    def at(self, position: Vec) -> Bodies:
        middle = self.radius.new_zeros(1, 1, 1)
        shape = Boxes(Vec(middle, middle), self.half_size[None], self.radius[None])
        return Bodies(shape, position, Vec.at_angle(self.angle).materialise())


class Phantoms(NamedTuple):
    """[phantoms, envs]: discs of the first agent's size, which stop rays but touch nothing."""

    offset: Vec
    follows: Tensor  # 1 if the offset is from the payload, 0 if from the arena's centre

    def position(self, payloads: RigidMotion) -> Vec:
        return self.offset + payloads.position[0] * self.follows

    def velocity(self, payloads: RigidMotion) -> Vec:
        return payloads.velocity[0] * self.follows


class Episode(NamedTuple):
    """[envs]."""

    steps: Tensor
    energy: Tensor  # the team's summed effort
    at_rest: Tensor  # s for which the payload has held the goal's pose
    success: Tensor  # 1 once it has been delivered
    key: Tensor  # a random whole number, which seeds the sensors' noise


class Returns(NamedTuple):
    """[reward terms, envs]."""

    sums: Tensor  # over this episode, before the weights, averaged over the team
