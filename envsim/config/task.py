"""Every setting of the simulator. The defaults are the `paper` task. Units are SI; angles are in degrees."""

import functools
import statistics
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from envsim import registry
from envsim.config.schema import (
    Count,
    NonNegative,
    Number,
    Positive,
    Range,
    Section,
    Seed,
    Share,
    TermSection,
    Whole,
    build,
    canonical,
    one_or_many,
    one_or_pair,
    section,
)
from envsim.errors import InputError, suggest
from envsim.geometry import outlines
from envsim.geometry.outlines import Outline
from envsim.terms.rewards import REWARDS

MAX_AGENTS = 1024
MAX_OBSTACLES = 32
ROUTE_POINTS = 32
GENERATED = "generated"  # in place of a map's file
TIME_UNIT = 0.1  # s: drag and effort are given per this long, whatever `dt` is

Length = Annotated[Number, Field(ge=0.001, le=100)]
Side = Range[Number] | None  # of a start region
Point = tuple[Number, Number]
Polygon = Annotated[tuple[Point, ...], Field(min_length=3, max_length=12)]


@section
class Shape(Section):
    """An outline, in metres. Give exactly one of these."""

    name: Annotated[str, AfterValidator(canonical)] | None = None
    """square, rectangle, disc, triangle, L, T or U, each 0.3 m in size."""
    disc: Length | None = None
    """Diameter."""
    rectangle: tuple[Length, Length] | None = None
    """Width and height."""
    polygon: Polygon | None = None
    """Corners of a convex polygon, as [x, y]."""
    parts: Annotated[tuple[Polygon, ...], Field(min_length=1, max_length=6)] | None = None
    """Convex polygons that move as one. They may overlap."""

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.name, self.disc, self.rectangle, self.polygon, self.parts)) != 1:
            raise ValueError("give exactly one of name, disc, rectangle, polygon and parts")
        outline_of(self)


@functools.cache
def outline_of(shape: Shape) -> Outline:
    if shape.name is not None:
        name = shape.name
        if name not in outlines.NAMED:
            raise ValueError(f"unknown shape '{shape.name}'. {suggest(name, outlines.NAMED)}")
        return outlines.disc(outlines.NAMED_SIZE) if name == "disc" else outlines.union(outlines.NAMED[name])
    if shape.disc:
        return outlines.disc(shape.disc)
    if shape.rectangle:
        return outlines.union([outlines.rectangle(0, 0, *shape.rectangle)])
    return outlines.union(shape.parts or [shape.polygon or ()])


NameOrShape = Annotated[Shape, BeforeValidator(lambda given: {"name": given} if isinstance(given, str) else given)]


@section
class Agents(Section):
    count: Annotated[Count, Field(le=MAX_AGENTS)] = 3
    """Team size."""
    radius: Range[Length] = (0.02, 0.02)
    """In m, drawn per agent and episode."""
    mass: Range[Positive] = (1.0, 1.0)
    """In kg, drawn per agent and episode."""
    capacity: Range[Positive] = (0.8, 1.2)
    """Force at full action, or the traction of a twist drive, in N, drawn per agent and episode."""
    capacities: tuple[Positive, ...] = ()
    """Fixed forces for agent 0, 1, ... in N, repeated over the team. Replaces `capacity`."""
    force_limit: Literal["per_axis", "length"] = "per_axis"
    """Clip each axis of an action to 1, or its length."""
    drive: Literal["holonomic", "differential", "twist"] = "holonomic"
    """A differential drive turns towards the commanded force and pushes along its wheels. A twist drive is commanded
    by speed and turn rate, as a ROS robot is, and senses in its own frame."""
    turn_rate: Range[Positive] = (360.0, 360.0)
    """Fastest turn of either, in degrees per second. A twist drive's is drawn per agent and episode."""
    top_speed: Range[Annotated[Positive, Field(le=10)]] = (0.22, 0.22)
    """Of each wheel of a twist drive, in m/s, drawn likewise."""
    acceleration: Range[Positive] = (2.5, 2.5)
    """The most of each wheel of a twist drive, in m/s per second, drawn likewise."""
    track: Range[Length] | None = None
    """Between the wheels of a twist drive, in m, drawn likewise. Without it, 1.5 radii."""
    grip: NonNegative = 2.0
    """Sideways force that the wheels of a differential drive hold before they slip, in N."""
    delay: Range[Annotated[Number, Field(ge=0, le=10)]] = (0.0, 0.0)
    """Steps between an action and its effect, drawn per agent and episode. Part of a step blends two actions."""
    battery: Range[Positive] | None = None
    """Effort that an agent can spend before it is a dead body. 0.1 s at unit force costs 0.71."""
    failure_share: Share = 0.0
    """Share of the team that fails in each episode."""
    failure_steps: Range[NonNegative] = (0.0, 100.0)
    """When those agents fail, in steps."""
    formation: Literal["random", "even"] = "random"
    """Start anywhere in the region, or evenly spaced along its left edge."""
    x: Side = (-1.48, -0.75)
    """Start region, in m from the arena's centre or in the map's frame. null, as on a map, is anywhere."""
    y: Side = (-1.48, 1.48)
    """Start region, likewise."""
    distance: Range[NonNegative] | None = None
    """On a map, the length of each agent's route to the payload at the start, in m."""

    def __post_init__(self) -> None:
        if self.drive == "differential" and self.turn_rate[0] != self.turn_rate[1]:
            raise ValueError("a range for 'turn_rate' needs drive twist")
        if self.track and self.track[1] > 2 * self.radius[0]:
            raise ValueError(f"a 'track' of {self.track[1]:g} m is wider than a robot of radius {self.radius[0]:g} m")

    @property
    def has_own_delays(self) -> bool:
        """Or else all wait the same whole number of steps."""
        return self.delay[0] != self.delay[1] or self.delay[0] % 1 > 0

    @property
    def fixed_forces(self) -> tuple[float, ...]:
        """`capacities`, repeated over the team. Empty where forces are drawn."""
        return (self.capacities * self.count)[: self.count]

    @property
    def mean_force(self) -> float:
        """Of the team at full action, in N."""
        return statistics.fmean(self.fixed_forces or self.capacity)

    @property
    def strongest_force(self) -> float:
        """In N, on the diagonal where each axis is clipped alone."""
        is_per_axis = self.force_limit == "per_axis" and self.drive != "twist"
        return max(self.capacities or self.capacity) * (2**0.5 if is_per_axis else 1)


@section
class Payload(Section):
    shape: Annotated[tuple[NameOrShape, ...], BeforeValidator(one_or_many), Field(min_length=1, max_length=64)] = (
        Shape(rectangle=(0.15, 0.15)),
    )
    """A shape, or a list from which each episode draws one."""
    size: Range[Length] | None = None
    """Scales the shape so that the longer side of its bounding box is this long, in m."""
    mass: Range[Positive] = (3.0, 3.0)
    """In kg."""
    density: Range[Positive] | None = None
    """In kg per square metre, for a mass that follows from the shape. Replaces `mass`."""
    friction: Range[NonNegative] = (0.0, 0.0)
    """Dry floor friction, in N per kg of payload."""
    turns: bool = False
    """Whether off-centre pushes turn it."""
    angle: Range[Number] = (0.0, 0.0)
    """Start angle, in degrees."""
    x: Side = (-0.6, 0.0)
    """Start region, in m. The payload starts where it is free of the walls and of every other body."""
    y: Side = (-1.2, 1.2)
    """Start region, in m."""

    @property
    def outlines(self) -> list[Outline]:
        return [outline_of(shape) for shape in self.shape]

    def size_range(self, outline: Outline) -> tuple[float, float]:
        return self.size or (outline.drawn_size, outline.drawn_size)

    def mass_range(self, outline: Outline) -> tuple[float, float]:
        if self.density is None:
            return self.mass
        smallest, largest = self.size_range(outline)
        return self.density[0] * outline.area * smallest**2, self.density[1] * outline.area * largest**2

    @property
    def lightest(self) -> float:
        return min(self.mass_range(outline)[0] for outline in self.outlines)

    @property
    def largest_size(self) -> float:
        return max(self.size_range(outline)[1] for outline in self.outlines)

    @property
    def bounding_radius(self) -> float:
        """Of the largest, from the centroid to the farthest corner, in m."""
        return max(outline.bounding_radius * self.size_range(outline)[1] for outline in self.outlines)


@section
class Goal(Section):
    radius: Length = 0.15
    """In m."""
    delivered_when: Literal["touching", "centred"] = "touching"
    """The payload touches the goal disc, or has its centre inside it."""
    heading: Range[Number] | None = None
    """Angle that the payload must also hold, at rest, in degrees. Agents then observe it."""
    heading_tolerance: Annotated[Positive, Field(le=180)] = 15.0
    """In degrees, either way."""
    symmetry: Annotated[Count, Field(le=12)] = 1
    """How many headings in a full turn count as the same: 4 for a square."""
    x: Side = (0.75, 1.35)
    """Region, in m. The goal lies where the payload fits."""
    y: Side = (-1.35, 1.35)
    """Region, in m."""
    distance: Range[NonNegative] | None = None
    """On a map, the length of the payload's route to the goal, in m."""


@section
class FixedObstacle(Section):
    """One obstacle of a map."""

    at: Point
    """Centre, in m."""
    disc: Length | None = None
    """Diameter, in m."""
    box: tuple[Length, Length] | None = None
    """Width and height, in m."""
    angle: Number = 0.0
    """In degrees."""
    sweep: Point = (0.0, 0.0)
    """It moves back and forth between `at` - `sweep` and `at` + `sweep`, in m."""

    def __post_init__(self) -> None:
        if (self.disc is None) == (self.box is None):
            raise ValueError("give either 'disc: DIAMETER' or 'box: [WIDTH, HEIGHT]'")


@section
class Obstacles(Section):
    count: Annotated[Whole, Field(ge=0, le=MAX_OBSTACLES)] = 0
    """Random discs and boxes between the start regions, which grow with the arena if they would not fit. On a map,
    which does not show them, they stand beside the payload's route."""
    moving: Annotated[Whole, Field(ge=0)] = 0
    """How many of those move back and forth."""
    size: Range[Length] = (0.1, 0.3)
    """Diameter or side of a random obstacle, in m."""
    sweep: Length = 0.2
    """How far a random moving obstacle goes to either side, in m."""
    speed: Positive = 0.1
    """Top speed of every moving obstacle, in m/s."""
    map: Annotated[tuple[FixedObstacle, ...], Field(max_length=MAX_OBSTACLES)] = ()
    """Obstacles in fixed places, instead of random ones."""

    def __post_init__(self) -> None:
        if self.moving > self.count:
            raise ValueError(f"'moving' ({self.moving}) cannot exceed 'count' ({self.count})")
        if self.count and self.map:
            raise ValueError("give either 'count' for random obstacles or a 'map', not both")

    @property
    def total(self) -> int:
        return self.count + len(self.map)

    @property
    def any_moving(self) -> bool:
        return self.moving > 0 or any(any(obstacle.sweep) for obstacle in self.map)


@section
class Lidar(Section):
    rays: Annotated[Whole, Field(ge=4, le=1440)] = 72
    """Spread evenly over a full turn, anticlockwise from +x, or from the heading of a twist drive."""
    range: Length = 2.0
    """In m. A ray that hits nothing reads this."""
    sees_agents: bool = True
    """Whether teammates stop rays."""
    sees_walls: bool = False
    """Whether the arena's walls stop rays. A map's always do."""
    noise: Range[NonNegative] = (0.0, 0.0)
    """Standard deviation of the error on each hit, in m, drawn per agent and episode."""
    dropout: Range[Share] = (0.0, 0.0)
    """Chance that a ray is lost and reads as no hit, drawn likewise."""
    resolution: Annotated[Number, Field(ge=0, le=1)] = 0.0
    """Ranges are rounded to multiples of this, in m. At 0 they are exact."""
    min_range: Range[NonNegative] = (0.0, 0.0)
    """A nearer hit reads as none. In m, drawn per agent and episode."""
    mount: Range[Number] = (0.0, 0.0)
    """How far ahead of a twist drive's axle it sits, in m, drawn likewise."""
    field_of_view: Range[Annotated[Positive, Field(le=360)]] = (360.0, 360.0)
    """About a twist drive's heading, in degrees, drawn likewise. The rays outside it read no hit."""
    teammate_radius: Range[Length] | None = None
    """Teammates stop rays only with a turret of this radius around their own lidar, in m, drawn likewise."""
    rate: Range[Positive] | None = None
    """Scans per second, drawn per episode. Between two, the last is repeated. Without it, every step has a new one."""

    def __post_init__(self) -> None:
        if self.min_range[1] >= self.range:
            raise ValueError(f"'min_range' ({self.min_range[1]:g}) must be less than 'range' ({self.range:g})")


@section
class Localisation(Section):
    """How wrong an agent is about itself and its job. Each is drawn per episode."""

    position_error: Range[NonNegative] = (0.0, 0.0)
    """Standard deviation along each axis, in m. The error drifts, and is renewed over about 10 s."""
    heading_error: Range[NonNegative] = (0.0, 0.0)
    """Likewise of a twist drive's heading, in degrees."""
    odometry_error: Range[Annotated[Number, Field(gt=-1, le=1)]] = (0.0, 0.0)
    """Share by which a twist drive overstates the speed of its wheels. When they slip, it also overstates its own."""
    pickup_error: Range[Annotated[NonNegative, Field(le=1)]] = (0.0, 0.0)
    """How far the pick-up point that the team is told lies from the payload, in m. Routes begin there."""


@section
class Observation(TermSection):
    of_kind = "observation"

    kind: Literal["popt", "full_state", "package_state", "no_goal", "neighbours"] = "popt"
    """The paper's observation, one of its three baselines, or the nearest bodies in place of the scan."""
    ray_classes: bool = False
    """Adds what each ray hit: 0 nothing, 1 payload, 2 agent, 3 obstacle, 4 wall."""
    charge: bool = False
    """Adds the share of its battery that the agent has left."""
    neighbours: Annotated[Whole, Field(ge=2, le=64)] = 5
    """Places in the `neighbours` observation: one for the payload, the rest for the nearest other bodies."""
    sensing_radius: Length = 2.0
    """In m. The `neighbours` observation leaves out bodies whose centre is farther away."""
    extra: Annotated[Whole, Field(ge=0, le=4096)] = 0
    """Numbers that the observation of `Extras` appends, from Python."""
    own: tuple[tuple[str, int], ...] = ()

    @classmethod
    def _own_value(cls, name: str, given: Any) -> int:
        """The term's width, which a record keeps so that its policy loads without the term."""
        is_width = str(given).isdecimal()
        if is_width and registry.is_reading_a_record():
            return int(given)
        term = registry.registered("observation").get(name)
        width = term.width(None) if term else 1
        if is_width and int(given) not in (0, 1, width):
            raise InputError(f"it gives {width} numbers, not {given}; write true")
        return width * build(bool, int(given) > 0 if is_width else given)

    @property
    def has_lidar(self) -> bool:
        return self.kind in ("popt", "no_goal")

    def __post_init__(self) -> None:
        if self.ray_classes and not self.has_lidar:
            raise ValueError(f"'ray_classes' needs a lidar, and '{self.kind}' has none")


def _with_a_setting_per_term(cls: Any) -> Any:
    cls.__annotations__ = dict.fromkeys(REWARDS, NonNegative) | cls.__annotations__
    for name, term in REWARDS.items():
        setattr(cls, name, Field(term.weight, description=term.meaning))
    return cls


@section
@_with_a_setting_per_term
class Reward(TermSection):
    """The weight of each term in `envsim.terms.rewards`, and of users' own."""

    of_kind = "reward"

    own: tuple[tuple[str, float], ...] = ()

    @classmethod
    def _own_value(cls, name: str, given: Any) -> float:
        return build(Number, given)

    @property
    def weights(self) -> dict[str, float]:
        """In the order of `State.reward_sums`."""
        return {name: getattr(self, name) for name in REWARDS} | dict(self.own)


@section
class Termination(TermSection):
    """Which terms end an episode before its time is up."""

    of_kind = "termination"

    delivered: bool = True
    """Turn it off to define success by a term of your own."""
    own: tuple[tuple[str, bool], ...] = ()

    @classmethod
    def _own_value(cls, name: str, given: Any) -> bool:
        return build(bool, given)


class Arena(NamedTuple):
    """In m, about the origin."""

    width: float
    depth: float


@section
class Task(Section):
    arena: Annotated[tuple[Length, Length], one_or_pair("one side or [width, depth]")] = (3.0, 3.0)
    """[width, depth] in m, or one side of a square."""
    map: Annotated[str, Field(min_length=1)] | None = None
    """In place of the arena: the YAML file of a ROS occupancy map, or `generated` for many small random buildings."""
    map_seed: Seed = 0
    """Of the generated buildings."""
    dt: Annotated[Number, Field(ge=0.001, le=1)] = 0.1
    """Duration of a step, in s."""
    max_steps: Annotated[Count, Field(le=1_000_000)] = 500
    """Steps after which an episode times out."""
    drag: Annotated[Number, Field(ge=0, lt=1)] = 0.25
    """Share of its velocity and spin that every body loses per 0.1 s."""
    contact_friction: Annotated[Number, Field(ge=0, le=1)] = 0.0
    """Coulomb coefficient of every contact."""
    agents: Agents = Agents()
    payload: Payload = Payload()
    goal: Goal = Goal()
    obstacles: Obstacles = Obstacles()
    lidar: Lidar = Lidar()
    localisation: Localisation = Localisation()
    observation: Observation = Observation()
    reward: Reward = Reward()
    termination: Termination = Termination()

    def __post_init__(self) -> None:
        if self.goal.heading is not None and not self.payload.turns:
            raise ValueError("goal.heading needs a payload that turns: set payload.turns")
        if self.map and self.obstacles.map:
            raise ValueError("give either 'map' or 'obstacles.map', not both; draw the obstacles into the map's image")
        if self.map and self.obstacles.moving:
            raise ValueError("obstacles.moving cannot be used with a map, where they would crush bodies against walls")
        if self.map and self.agents.formation == "even":
            raise ValueError("agents.formation even cannot be used with a map")
        if self.has_twist_drive and self.observation.kind != "popt":
            raise ValueError("agents.drive twist needs observation.kind popt")
        if self.has_twist_drive and max(map(abs, self.lidar.mount)) >= self.agents.radius[0]:
            raise ValueError(f"lidar.mount must lie on the robot, whose radius is {self.agents.radius[0]:g} m")

    @property
    def own_terms(self) -> list[tuple[registry.Kind, str]]:
        sections = self.reward, self.observation, self.termination
        return [(terms.of_kind, name) for terms in sections for name, _ in terms.own]

    @property
    def has_twist_drive(self) -> bool:
        return self.agents.drive == "twist"

    @property
    def has_routes(self) -> bool:
        """In an arena they are straight."""
        return self.map is not None or self.has_twist_drive
