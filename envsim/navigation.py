"""Following a route on a map, by pure pursuit with a carrot that is in sight. Scripted and learnt pushers share it."""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.floor_plan import FloorPlan
from envsim.geometry.polylines import Polyline
from envsim.geometry.vec import Vec

SIGHT = 2.8  # m within which a robot heads straight for the payload, if no wall is in the way
NEAR_PAYLOAD, NEAR_PLACE = 1.5, 0.5  # m
AGENT_LOOKAHEAD, PAYLOAD_LOOKAHEAD = (0.35, 0.7, 1.3), (0.5, 0.9, 1.5, 2.4)  # m along the route
SIGHT_SAMPLES, CARROT_SAMPLES = 16, 8
LEAST_GAP = 0.075  # m beside a line of sight, so that no thin wall fits between two of its samples
PAYLOAD_GAP = 0.85  # m beside the payload's centre, where it takes a short cut


class Navigator(NamedTuple):
    """All tensors broadcast to one shape, after the first axis of the routes."""

    plan: FloorPlan
    position: Vec  # of the agent
    radius: Tensor | float
    route: Vec  # [points, ...]
    approach: Vec

    def has_clear_way_to(self, point: Vec) -> Tensor:
        distance, shares = (point - self.position).length(), _shares(SIGHT_SAMPLES, point.x)
        clearance = self.plan.clearance(self.position + (point - self.position) * shares)
        needed = torch.minimum(0.5 * shares * distance, LEAST_GAP + 0.25 * self.radius + 0 * distance)
        return (distance < SIGHT) & ((clearance - needed).amin(0) >= 0)

    def has_joined(self, payload: Vec, sees_payload: Tensor) -> Tensor:
        """Whether the agent has come to the payload's route, where it has no more use for its own."""
        is_by_payload = sees_payload & ((payload - self.position).length() < NEAR_PAYLOAD)
        return is_by_payload | ((self.route[0] - self.position).length() < NEAR_PLACE)

    def way_along(self, has_joined: Tensor, target_arc: Tensor) -> Vec:
        """A unit vector: along its own route or, once it has joined the payload's, to that arc length of it."""
        line = Polyline.through(Vec.where(has_joined, self.route, self.approach).materialise())
        arc, _ = line.project(self.position)
        ahead = torch.where(has_joined, target_arc, line.total) - arc
        return _to_carrot(self.plan, line, self.position, arc, ahead, AGENT_LOOKAHEAD, self.radius + 0.15)

    def course(self, payload: Vec, arc: Tensor) -> Vec:
        """The unit vector along which to push a payload that is there, beside that arc length of its route."""
        line = Polyline.through(self.route)
        return _to_carrot(self.plan, line, payload, arc, line.total - arc, PAYLOAD_LOOKAHEAD, PAYLOAD_GAP)


def _to_carrot(
    plan: FloorPlan,
    line: Polyline,
    point: Vec,
    arc: Tensor,
    ahead: Tensor,
    lookaheads: tuple[float, ...],
    gap: Tensor | float,
) -> Vec:
    """To the farthest of the places so far along the line, up to `ahead`, to which the way keeps `gap` from the walls.

    Where either end has less, that much will do. The nearest place is taken whatever is in the way.
    """
    carrot, shares = line.at(arc + ahead.clamp(-lookaheads[0], lookaheads[0])), _shares(CARROT_SAMPLES, point.x)
    at_start = torch.minimum(plan.clearance(point), gap + 0 * arc)
    for lookahead in lookaheads[1:]:
        place = line.at(arc + ahead.clamp(-lookahead, lookahead))
        clearance = materialise(plan.clearance(point + (place - point) * shares))
        is_clear = clearance.amin(0) >= torch.minimum(at_start, clearance[-1]) - 0.6 * plan.cell
        carrot = Vec.where(is_clear, place, carrot).materialise()
    return (carrot - point).unit().materialise()


def _shares(count: int, like: Tensor) -> Tensor:
    """[count, 1, ...], evenly up to 1."""
    return (torch.arange(1, count + 1, device=like.device) / count).view(-1, *[1] * like.dim())
