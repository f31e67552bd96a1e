"""What each agent observes: raw sensor data in SI units. Layouts and export metadata follow from this table."""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from envsim import registry
from envsim.compile.hints import switch
from envsim.config.task import ROUTE_POINTS, Observation, Task
from envsim.geometry.vec import Vec
from envsim.sensors import lidar
from envsim.sensors.localisation import believed_pose, believed_position, odometry
from envsim.sensors.neighbours import BODY_FIELDS
from envsim.sensors.neighbours import neighbours as sense_neighbours
from envsim.sensors.scan_rate import at_last_scan
from envsim.state import State
from envsim.world import World


@dataclass
class Moment:
    """What an observation term is given."""

    world: World
    state: State
    surroundings: lidar.Surroundings | None = None
    noisy_lidar: bool = False

    @functools.cached_property
    def scan(self) -> lidar.Scan:
        assert self.surroundings is not None
        return lidar.scan(self.world, at_last_scan(self.state), self.surroundings, self.noisy_lidar)

    @functools.cached_property
    def ranges(self) -> Tensor:
        """[agents, rays, envs], for a user's term. It runs apart from ours, so this casts the rays again."""
        return read(self.world, self.state, ["ranges"])

    @property
    def actions(self) -> Vec:
        """[agents, envs], for a user's term: those of the step that led here, or zeros as an episode begins."""
        return self.state.last_actions.actions


Reading = Callable[[Moment], Iterable[Tensor]]
"""Gives a term's numbers in order: rows that broadcast to [agents, envs], or blocks [agents, rows, envs]."""


class ObservationTerm(NamedTuple):
    function: Reading
    width: Callable[[Task], int]  # 0 where a task does not have it
    meaning: str
    may_compile: bool


OBSERVATIONS: dict[str, ObservationTerm] = {}
"""In the order of their places in an observation."""


def observation(
    width: int | Callable[[Task], int], when: Callable[[Task], bool] = lambda task: True, compile: bool = True
) -> Callable[[Reading], Reading]:
    """Registers a function under its name. Its docstring tells a robot's programmer what to feed in."""

    def width_in(task: Task) -> int:
        if not when(task):
            return 0
        return width if isinstance(width, int) else width(task)

    def register(function: Reading) -> Reading:
        term = ObservationTerm(function, width_in, inspect.getdoc(function) or "", compile)
        settings = [field.name for field in dataclasses.fields(Observation)]
        registry.add_term(OBSERVATIONS, "observation", term, settings)
        return function

    return register


def _kind(*kinds: str) -> Callable[[Task], bool]:
    return lambda task: task.observation.kind in kinds


@observation(2, when=lambda task: task.observation.kind != "no_goal")
def goal(now: Moment) -> Vec:
    """x, y in m, from the arena's centre or in the map's frame"""
    return now.state.goals.position


@observation(2, when=lambda task: not task.has_twist_drive)
def position(now: Moment) -> Vec:
    """x, y in m, from the arena's centre or in the map's frame"""
    return believed_position(now.state)


@observation(2, when=lambda task: not task.has_twist_drive)
def velocity(now: Moment) -> Vec:
    """x, y in m/s"""
    return now.state.agents.velocity


@observation(3, when=lambda task: task.has_twist_drive)
def pose(now: Moment) -> list[Tensor]:
    """x, y in m and the heading in rad, as the robot believes them"""
    return believed_pose(now.state)


@observation(2, when=lambda task: task.has_twist_drive)
def twist(now: Moment) -> Vec:
    """speed in m/s and turn rate in rad/s, from the wheels"""
    return odometry(now.state)


@observation(3, when=lambda task: task.has_twist_drive)
def scan_pose(now: Moment) -> list[Tensor]:
    """the pose when the scan was taken"""
    return believed_pose(at_last_scan(now.state))


@observation(2 * ROUTE_POINTS, when=lambda task: task.has_twist_drive)
def route(now: Moment) -> list[Tensor]:
    """the x of each point of the payload's route from the pick-up point to the goal, then each y"""
    return [now.state.tensor("route").flatten(0, 1).expand(now.state.agents.position.x.shape[0], -1, -1)]


@observation(2 * ROUTE_POINTS, when=lambda task: task.has_twist_drive)
def approach(now: Moment) -> list[Tensor]:
    """likewise the robot's own route from where it started to the pick-up point"""
    return [now.state.tensor("approaches").flatten(0, 1).transpose(0, 1)]


@observation(lambda task: task.lidar.rays, when=lambda task: task.observation.has_lidar)
def ranges(now: Moment) -> list[Tensor]:
    """m from the lidar, or its range if no hit; spread evenly, anticlockwise from +x or a twist drive's heading"""
    return now.scan.ranges


@observation(lambda task: len(BODY_FIELDS) * task.observation.neighbours, when=_kind("neighbours"))
def neighbours(now: Moment) -> list[Tensor]:
    """per place: x, y in m from the agent; vx, vy in m/s; radius in m; kind, as for ray_classes"""
    return [sense_neighbours(now.world, now.state)]


@observation(lambda task: 9 if task.payload.turns else 6, when=_kind("package_state", "full_state"))
def package(now: Moment) -> list[Tensor]:
    """x, y in m from the goal, then from the agent; vx, vy in m/s; if it turns: cos, sin, spin in rad/s"""
    state, payload = now.state, now.state.payloads
    rows = [*(payload.position - state.goals.position), *(payload.position - state.agents.position), *payload.velocity]
    return [*rows, *Vec.at_angle(payload.angle), payload.spin] if now.world.config.payload_turns else rows


@observation(lambda task: 4 * (task.agents.count - 1), when=_kind("full_state"))
def teammates(now: Moment) -> list[Tensor]:
    """per teammate, starting with the next: x, y in m; vx, vy in m/s"""
    motion = now.state.tensor("agents").transpose(0, 1)
    return [motion.roll(-ahead, 0) for ahead in range(1, len(motion))]


@observation(lambda task: task.lidar.rays, when=lambda task: task.observation.ray_classes)
def ray_classes(now: Moment) -> list[Tensor]:
    """0 nothing, 1 payload, 2 agent, 3 obstacle, 4 wall"""
    return now.scan.classes


@observation(1, when=lambda task: task.observation.charge)
def charge(now: Moment) -> list[Tensor]:
    """share of the battery that is left"""
    return [now.state.power.charge if "power" in now.state else torch.ones_like(now.state.episode.steps)]


@observation(2, when=lambda task: task.goal.heading is not None and task.observation.kind != "no_goal")
def goal_heading(now: Moment) -> Vec:
    """cos and sin of the heading times goal.symmetry"""
    return Vec.at_angle(now.state.goals.heading * now.world.params.goal_symmetry)


def read(world: World, state: State, names: Sequence[str], appended: Sequence[Tensor] = ()) -> Tensor:
    """[agents, features, envs] of these terms, and then of the `appended` blocks."""

    def joined(given: tuple, noisy_lidar: bool) -> Tensor:
        world, tensors, shapes, surroundings, appended = given
        now, team = Moment(world, State(tensors, shapes), surroundings, noisy_lidar), tensors["agents"].shape[1:]
        readings = [reading for name in names for reading in OBSERVATIONS[name].function(now)]
        return torch.cat(
            [*(each if each.dim() == 3 else each.expand(team)[:, None] for each in readings), *appended], 1
        )

    if "ranges" not in names:
        return joined((world, state.tensors, state.shapes, None, appended), False)
    surroundings = lidar.survey(world, at_last_scan(state))
    given = world._replace(walls=None), state.tensors, state.shapes, surroundings, appended
    return switch(world.noisy_lidar, joined, given)


def built_in_widths(task: Task) -> dict[str, int]:
    return {name: width for name, term in OBSERVATIONS.items() if (width := term.width(task))}


def observation_layout(task: Task) -> dict[str, slice]:
    """Where each field lies in an observation. Users' own come last."""
    extra = {"extra": task.observation.extra} if task.observation.extra else {}
    widths = built_in_widths(task) | dict(task.observation.own) | extra
    ends = itertools.accumulate(widths.values())
    return {name: slice(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True)}


def observation_size(task: Task) -> int:
    return max(place.stop for place in observation_layout(task).values())


def meaning_of(name: str) -> str:
    term = (OBSERVATIONS | registry.registered("observation")).get(name)
    return (term and term.meaning) or "as the user's own function gave them"
