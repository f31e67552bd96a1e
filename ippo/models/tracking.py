"""How a robot finds its payload in a raw scan and keeps track of it. This is part of the policy, and is saved with it.

At each step it looks closely at one place, its focus: where it believes the payload to be, or else the next of the
places along the payload's route that it tries in turn. From that glimpse a learnt detector tells whether the payload
is there, and how far off. A box that it finds well beside the route is another's, and is left alone.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.floor_plan import FloorPlan
from envsim.geometry.polylines import Polyline
from envsim.geometry.vec import Vec
from envsim.navigation import SIGHT, Navigator
from ippo.models.readings import Readings

GLIMPSE_RAYS, NEAR_RAYS = 48, 36
DETECTOR_INPUTS = 2 * GLIMPSE_RAYS + 6 + 5  # the glimpse, its outline, and five facts about the focus
INPUTS, SIGHTING = DETECTOR_INPUTS + 10 + NEAR_RAYS, 3
FOCUS_RADIUS = 0.75  # m from the focus within which a payload's centre counts as there
TRIAL_STEPS, ON_THE_ROUTE = 4, 0.6  # a new track counts once it has stayed so long within so many m of the route
NEAR = 0.6  # m within which a hit may be in the way
ON_THE_MAP = 0.1  # m from a wall within which a hit is taken to be that wall, by a robot that stands next to it
SEARCH_PLACES, SEARCH_SPACING = 8, 0.7  # along the route about the robot, and the m between them
FOUND, KEPT, TRUST = 0.8, 0.25, 0.15  # the confidence that starts a track, that keeps it, and its rate per step
SWEEP_LEAD, SWEEP_STEP = 1.2, 0.04  # m by which a fruitless search stays ahead of the robot, and moves on per step


class Memory(NamedTuple):
    """Zeros start a job."""

    payload_x: Tensor  # m in the map's frame, where it was last seen
    payload_y: Tensor
    confidence: Tensor  # above 0 while it is in view
    has_joined: Tensor  # 1 once the robot has left its own route for the payload's
    target_arc: Tensor  # m along the payload's route, where it expects to meet it
    search_place: Tensor
    track_steps: Tensor  # for which it has been in view, up to TRIAL_STEPS

    @property
    def is_sure(self) -> Tensor:
        return (self.confidence > 0) & (self.track_steps >= TRIAL_STEPS)


class Gaze(NamedTuple):
    """Where a robot looked."""

    focus: Vec
    direction: Vec  # to the focus
    is_clear: Tensor  # 1 if no wall is in the way, and a payload there could be the team's own

    def stack(self) -> Tensor:
        return torch.stack([*self.focus, *self.direction, self.is_clear])

    @staticmethod
    def from_rows(rows: Tensor) -> Gaze:
        return Gaze(Vec(*rows[:2]), Vec(*rows[2:4]), rows[4])


def perceive(plan: FloorPlan, now: Readings, memory: Memory, radius: float) -> tuple[Tensor, Vec, Gaze, Memory]:
    """Inputs [size, ...], the x axis of their frame as the robot sees it, and a memory that is yet to `remember`."""
    navigator, route = Navigator(plan, now.position, radius, now.route, now.approach), Polyline.through(now.route)
    is_tracking, own_arc = memory.confidence > 0, materialise(route.project(now.position)[0])
    searched = route.at(own_arc + (memory.search_place - (SEARCH_PLACES - 1) / 2) * SEARCH_SPACING)
    focus = Vec.where(is_tracking, Vec(memory.payload_x, memory.payload_y), searched).materialise()
    focus_arc, off_route = map(materialise, route.project(focus))
    is_clear = materialise((navigator.has_clear_way_to(focus) & (memory.is_sure | (off_route < ON_THE_ROUTE))).float())
    sees = memory.is_sure & (is_clear > 0)

    has_joined = materialise(torch.maximum(memory.has_joined, navigator.has_joined(focus, sees).float()))
    sweeps = (has_joined > 0) & ((own_arc - memory.target_arc).abs() < SWEEP_LEAD)
    target_arc = materialise(torch.where(sees, focus_arc, memory.target_arc + torch.where(sweeps, SWEEP_STEP, 0.0)))
    way = navigator.way_along(has_joined > 0, target_arc)

    sight = focus - now.scan_position
    distance, direction = materialise(sight.length()), sight.unit().materialise()
    axis = Vec.where(sees, direction, way).materialise()
    wall_gap, outward = plan.nearest(now.position)
    by_wall, seen = (1 - (wall_gap - radius) / 0.4).clamp(0, 1), sees.float()
    rows = [
        *(distance / 2, (0.5 / (distance + 0.1)).clamp(max=2), is_clear, memory.confidence, off_route.clamp(max=1.5)),
        seen,
        *(navigator.course(focus, focus_arc).inverse_rotate(axis) * seen),
        *Vec.at_angle(now.heading).inverse_rotate(axis),
        *(outward.inverse_rotate(axis) * by_wall),
        *(by_wall.square(), now.twist.x * 4, now.twist.y / 2),
    ]
    inputs = torch.cat([_glimpse(plan, now, distance, direction), torch.stack(rows), _near_field(now, axis)])
    next_place = torch.where(memory.search_place < SEARCH_PLACES - 1, memory.search_place + 1, 0.0)
    steps = torch.where(is_tracking, (memory.track_steps + 1).clamp(max=TRIAL_STEPS), 0.0)
    following = memory._replace(
        has_joined=has_joined, target_arc=target_arc, search_place=next_place, track_steps=steps
    )
    return inputs, axis.inverse_rotate(Vec.at_angle(now.heading)), Gaze(focus, direction, is_clear), following


def remember(before: Memory, gaze: Gaze, detection: Tensor) -> Memory:
    """`detection` is [..., 3], as `sighting` is, but with a logit."""
    chance = detection[..., 2].sigmoid() * gaze.is_clear
    offset = Vec(detection[..., 0], detection[..., 1]).rotate(gaze.direction)
    kept = torch.lerp(before.confidence, chance, TRUST) * gaze.is_clear
    confidence = torch.where(before.confidence > 0, kept, torch.where(chance > FOUND, chance, 0.0))
    is_in_view = confidence > KEPT
    x, y = Vec.where(is_in_view, gaze.focus + offset * chance, Vec(before.payload_x, before.payload_y))
    return before._replace(payload_x=x, payload_y=y, confidence=torch.where(is_in_view, confidence, 0.0))


def sighting(gaze: Gaze, payload: Vec) -> Tensor:
    """What the detector should find, [..., 3]: the payload beyond and left of the focus, and 1 if it is there."""
    offset = (payload - gaze.focus).inverse_rotate(gaze.direction)
    is_there = (offset.length() < FOCUS_RADIUS) * gaze.is_clear
    return torch.stack([*(offset * is_there), is_there], -1)


def detection_loss(detection: Tensor, sighted: Tensor) -> Tensor:
    logit, is_there = detection[..., 2], sighted[..., 2]
    error = ((detection[..., :2] - sighted[..., :2]).square().sum(-1) + 1e-4).sqrt()
    return (4 * is_there * error + torch.nn.functional.softplus(logit) - is_there * logit).mean()


def has_searched_everywhere(route: Vec, memory: Memory) -> Tensor:
    """The robot has come to the route's end, with the payload nowhere in view."""
    return ~memory.is_sure & (memory.target_arc > Polyline.through(route).total + SWEEP_LEAD / 2)


def _glimpse(plan: FloorPlan, now: Readings, distance: Tensor, direction: Vec) -> Tensor:
    """Of the rays that pass within about a metre of the focus, the hits that the map does not explain."""
    angle = _spread(GLIMPSE_RAYS, distance) * materialise(2 * (0.55 / (distance + 1e-3)).atan().clamp(max=1))
    ranges, ray = now.scan.along(materialise(direction.angle() - now.scan_heading) + angle), Vec.at_angle(angle)
    hit = (ray * ranges.clamp(max=2 * SIGHT)).materialise()
    # An error in the heading moves a far hit more.
    is_body = plan.clearance(now.scan_position + hit.rotate(direction)) > ON_THE_MAP + 0.04 * ranges
    is_body = materialise(is_body.float())
    beyond, left = hit.x - distance, hit.y
    weight = materialise(is_body * ((FOCUS_RADIUS + 0.15 - Vec(beyond, left).length()) * 5).clamp(0, 1))
    total, reach = weight.sum(0), 2 * FOCUS_RADIUS
    outline = [(weight * each).sum(0) * 3 / (total + 0.01) for each in (beyond, left)] + [total / 16]
    outline += [((reach + each) * weight).amax(0) * 2 - 2 * reach for each in (-beyond, left, -left)]
    depth = is_body * (distance + FOCUS_RADIUS - ranges).clamp(0, 2)
    return torch.cat([depth, weight * left * 2, torch.stack(outline).clamp(min=-1.5)])


def _near_field(now: Readings, axis: Vec) -> Tensor:
    angle = _spread(NEAR_RAYS, axis.x) * (math.pi * (1 - 1 / NEAR_RAYS))
    return (1 - now.scan.along(materialise(axis.angle() - now.scan_heading) + angle) / NEAR).relu() * 1.5


def _spread(count: int, like: Tensor) -> Tensor:
    """[count, 1, ...], from -1 to 1."""
    return (torch.arange(count, device=like.device) * (2 / (count - 1)) - 1).view(-1, *[1] * like.dim())
