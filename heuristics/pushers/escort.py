"""The teacher for maps and for twist drives: it knows every true pose, and follows the routes that a robot has."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from envsim.compile.compiled import Compiled
from envsim.compile.hints import materialise
from envsim.env import Env
from envsim.geometry.bodies import Bodies
from envsim.geometry.floor_plan import PLAN_AXES, FloorPlan
from envsim.geometry.library import ShapeLibrary
from envsim.geometry.polylines import Polyline
from envsim.geometry.vec import Vec
from envsim.navigation import Navigator
from envsim.policy import Group, Policy
from envsim.state import PARTS, State

READ_PARTS = (
    *("agents", "agent_properties", "wheels", "drive_properties", "route", "approaches"),
    *("payloads", "payload_properties", "obstacles", "episode"),
)


class Manner(NamedTuple):
    """Tuned by the cross-entropy method, with teams of 4 and 6 TurtleBot3s in generated buildings."""

    cone: float = 0.55  # rad to either side of straight behind, within which an agent pushes
    blend: float = 0.53  # rad over which circling gives way to pushing
    centring: float = 0.99  # of a pusher, towards the line through the payload's centre
    leaning: float = 0.77  # of a pusher, into the face that it touches
    touch: float = 0.15  # m from the face at which that begins
    orbit: float = 0.07  # m between a circling agent and the payload
    orbit_in_front: float = 0.07  # m more, where the payload is coming its way
    closing: float = 0.3  # m off the orbit at which it heads back at 45 degrees
    steepest: float = 3.47  # slope at which it heads for the orbit from afar
    teammate_gap: float = 0.07  # m within which it gives way to a teammate
    sidestep: float = 0.93  # round a teammate in its way
    queue_sidestep: float = 0.52  # the same, behind the payload
    wall_gap: float = 0.06  # m within which it turns along a wall
    wall_repulsion: float = 0.32
    steering: float = 3.0  # rad/s per rad off its way
    turning_first: float = 0.12  # the cosine of that angle at which it stops to turn
    reversing: float = 0.3  # share of the top speed


class Escort(Policy):
    """Each agent follows its route until it has a clear way to the payload. It circles to the back, and pushes."""

    reads = ("state",)

    def __init__(self) -> None:
        self._act: dict[tuple, Compiled] = {}

    def start(self, env: Env) -> Tensor:
        """An agent remembers whether it has joined the payload's route."""
        self._mode, self._plan = env.compile_mode, env.floor_plan
        return torch.zeros(env.num_envs, env.num_agents, 1, device=env.device)

    def act(self, groups: Mapping[Group, Any], memory: Tensor) -> tuple[Tensor, Tensor]:
        state: State = groups["state"]
        tensors = {name: state.tensor(name) for name in READ_PARTS if name in state}
        kind = *tensors, *(table.shape for table in state.shapes), "obstacles" in state and state.obstacle_pos.shape[1]
        if kind not in self._act:
            axes = [{0: "envs", 1: "agents"}, *PLAN_AXES, *[{}] * len(state.shapes)]
            axes += [PARTS[name].free_axes for name in tensors]
            self._act[kind] = Compiled("teacher", functools.partial(_flat_act, tuple(tensors)), self._mode, axes)
        actions, memory = self._act[kind](memory.contiguous(), *self._plan.tensors, *state.shapes, *tensors.values())
        return actions, memory


def _flat_act(parts: Sequence[str], memory: Tensor, *tensors: Tensor) -> list[Tensor]:
    given = iter(tensors)
    plan = FloorPlan.from_tensors(next(given), next(given))
    shapes = ShapeLibrary(*(next(given) for _ in ShapeLibrary._fields))
    state = State(dict(zip(parts, given, strict=True)), shapes)
    action, has_joined = escort(plan, state, materialise(memory[..., 0].T) > 0, Manner())
    return [action.materialise().stack().permute(2, 1, 0), has_joined.float().T[..., None]]


def escort(plan: FloorPlan, state: State, had_joined: Tensor, manner: Manner) -> tuple[Vec, Tensor]:
    """Actions, and who has joined the payload's route. Each is [agents, envs]."""
    position, radius, payload = state.agents.position, state.agent_properties.radius, state.payloads.position
    navigator = Navigator(plan, position, radius, state.route.points[:, None], state.approaches.points)
    arc, _ = Polyline.through(navigator.route).project(payload)
    course = navigator.course(payload, arc)
    sees = materialise(navigator.has_clear_way_to(payload).float()) > 0
    has_joined = materialise((had_joined | navigator.has_joined(payload, sees)).float()) > 0

    at_payload, pushing = _round_the_payload(state, course, manner)
    wanted = Vec.where(sees, at_payload, navigator.way_along(has_joined, arc)).materialise()
    wanted = _past_teammates(wanted, position, radius, torch.where(sees, pushing, 0.0), manner)
    walls = [plan.nearest(position)] + ([_nearest(state.obstacle_bodies(), position)] if "obstacles" in state else [])
    for distance, outward in walls:
        wanted = _along_wall(wanted, distance - radius, outward, manner)
    return (_twist(wanted, state, manner) if "drive_properties" in state else wanted), has_joined


def _round_the_payload(state: State, course: Vec, manner: Manner) -> tuple[Vec, Tensor]:
    """The way to go, and how far, from 0 to 1, the agent is behind the payload."""
    position, radius = state.agents.position, state.agent_properties.radius
    distance, outward = _nearest(state.payload_bodies(), position)
    # In the frame of the course: x is ahead of the payload, y to its left.
    offset, outward = (position - state.payloads.position).inverse_rotate(course), outward.inverse_rotate(course)
    gap, ahead = distance - radius, offset.unit().x
    touching = (1 - gap / manner.touch).clamp(0, 1)
    centring = -manner.centring * offset.y / state.payload_radii.bounding
    push = Vec(torch.ones_like(gap), centring) - outward * (manner.leaning * touching)
    off_orbit = ((gap - manner.orbit - manner.orbit_in_front * ahead.relu()) / manner.closing).clamp(min=-2)
    circle = outward.left() * torch.where(offset.y >= 0, 1.0, -1.0) - outward * off_orbit.clamp(max=manner.steepest)
    behind = materialise(((manner.cone - (-ahead).clamp(-1, 1).acos()) / manner.blend + 0.5).clamp(0, 1))
    return (push.unit() * behind + circle.unit() * (1 - behind)).materialise().unit().rotate(course), behind


def _past_teammates(wanted: Vec, position: Vec, radius: Tensor, pushing: Tensor, manner: Manner) -> Vec:
    """Steps to the side of those ahead, and to the right of one that is dead ahead."""
    other = (position[:, None] - position).inverse_rotate(wanted)  # [other, agent, envs]
    nearness = (1 - (other.length() - radius[:, None] - radius) / manner.teammate_gap).clamp(0, 1)
    aside = (nearness * other.unit().x.relu() * (-other.y / 0.05 - 0.5).clamp(-1, 1)).sum(0)
    weight = manner.sidestep + (manner.queue_sidestep - manner.sidestep) * pushing
    return (wanted + wanted.left() * (aside * weight)).unit().materialise()


def _along_wall(wanted: Vec, gap: Tensor, outward: Vec, manner: Manner) -> Vec:
    nearness = (1 - gap / manner.wall_gap).clamp(0, 1)
    into = (-wanted.dot(outward)).relu()
    return (wanted + outward * (nearness * (into + manner.wall_repulsion))).materialise().unit().materialise()


def _twist(wanted: Vec, state: State, manner: Manner) -> Vec:
    own = wanted.inverse_rotate(Vec.at_angle(state.wheels.heading)).materialise()
    speed = ((own.x - manner.turning_first) / (1 - manner.turning_first)).clamp(min=-manner.reversing)
    return Vec(speed, (manner.steering * own.angle() / state.drive_properties.turn_rate).clamp(-1, 1))


def _nearest(bodies: Bodies, point: Vec) -> tuple[Tensor, Vec]:
    """The gap from points [agents, envs] to the nearest part, and the way out from it."""
    gaps, ways_out = bodies.nearest(point)
    gaps = materialise(gaps)
    gap = gaps.amin((1, 2), keepdim=True)
    return gap[:, 0, 0], (ways_out * torch.where(gaps <= gap, 1.0, 0.0)).sum((1, 2)).unit().materialise()
