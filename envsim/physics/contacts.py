"""Speculative contacts with Jacobi mass splitting: inelastic impulses, one pass per substep.

A contact acts when the bodies would otherwise overlap at the end of the substep. All contacts of a kind are
solved at once, so a body with several of them lends each a share of its mass. A lone contact is then
exact, and a crowd is soft but stable. `limits.substeps` keeps the softness within bounds.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise, never
from envsim.geometry.bodies import Bodies, per_part
from envsim.geometry.floor_plan import FloorPlan, Walls
from envsim.geometry.vec import Vec
from envsim.parts import Motion, RigidMotion
from envsim.world import SolverParams, StaticConfig

PROBES_PER_EDGE = 3


class Discs(NamedTuple):
    """[agents, envs]."""

    radius: Tensor
    inverse_mass: Tensor


class MassProperties(NamedTuple):
    """[payloads, envs]."""

    inverse_mass: Tensor
    inverse_inertia: Tensor | None  # None where it cannot turn
    bounding_radius: Tensor

    def inverse_effective_mass(self, arm: Vec, direction: Vec) -> Tensor:
        """The change in the velocity at `arm` per unit of impulse, both along `direction`."""
        if self.inverse_inertia is None:
            return self.inverse_mass
        return self.inverse_mass + arm.cross(direction).square() * self.inverse_inertia

    def velocity_at(self, motion: RigidMotion, arm: Vec) -> Vec:
        return motion.velocity if self.inverse_inertia is None else motion.velocity + arm.left() * motion.spin

    def push(self, motion: RigidMotion, impulse: Vec, moment: Tensor) -> RigidMotion:
        spin = motion.spin if self.inverse_inertia is None else materialise(motion.spin + moment * self.inverse_inertia)
        return motion._replace(velocity=(motion.velocity + impulse * self.inverse_mass).materialise(), spin=spin)


class Kinematic(NamedTuple):
    """Bodies that keep to their paths whatever they hit."""

    bodies: Bodies
    velocity: Vec  # [bodies, envs]

    def after(self, seconds: Tensor | None) -> Kinematic:
        if seconds is None:
            return self
        return self._replace(bodies=self.bodies._replace(position=self.bodies.position + self.velocity * seconds))


class MapWalls(NamedTuple):
    """A map, with those of its outer corners that could touch a face of the payload in this step."""

    plan: FloorPlan
    corners: Vec  # [probes, payloads, envs]: the centres of their cells

    @staticmethod
    def around(payloads: Bodies, walls: Walls) -> MapWalls:
        start = payloads.corners().materialise()
        edge = Vec(start.x.roll(-1, 0), start.y.roll(-1, 0)) - start
        along = torch.arange(PROBES_PER_EDGE, device=start.x.device)[:, None, None, None, None] / PROBES_PER_EDGE
        x, y = walls.nearest_corner(start + edge * along)
        return MapWalls(walls.plan, Vec(x.flatten(0, 2), y.flatten(0, 2)))


class Contact(NamedTuple):
    normal: Vec  # the way that the first body is pushed
    normal_velocity: Tensor  # m/s of approach that must go; 0 where the contact is idle
    tangent_velocity: Tensor  # m/s of the first body over the second, left of the normal

    def shares(self, total_normal_velocity: Tensor) -> Tensor:
        """Into how many shares like this contact's a body's mass is split. The harder pressed, the larger its share."""
        return (total_normal_velocity + 1e-9) / (self.normal_velocity + 1e-9)


class Solver(NamedTuple):
    """Each method gives the velocities after one kind of contact."""

    config: StaticConfig
    params: SolverParams
    discs: Discs
    mass: MassProperties

    def between_agents(self, agents: Motion) -> Vec:
        """Contacts are [other, agent, envs]. They are measured where the agents are about to be."""
        (radius, inverse_mass), velocity = self.discs, agents.velocity
        if never(lambda: radius[1:]):  # a lone agent
            return velocity
        ahead = (agents.position + velocity * self.params.h).materialise()
        apart, touching = ahead - ahead[:, None], radius + radius[:, None]
        neighbours = torch.where(apart.dot(apart) < touching.square(), 1.0, 0.0).sum(0) - 1  # less itself
        if never(lambda: neighbours):
            return velocity
        # In a plane, six neighbours are as stiff as three in a line.
        split = materialise((0.4 + 0.6 * neighbours).clamp(1, 3) * inverse_mass)

        # The order of the two agents parts coincident centres. An agent and itself get no normal.
        index = torch.arange(radius.shape[0], device=radius.device, dtype=torch.float32)[:, None]
        apart = Vec(apart.x + (index - index[:, None]) * 1e-8, apart.y)
        if apart.x.requires_grad:  # an agent's huge gradients from itself would cancel, and round the others away
            apart = apart * (index != index[:, None])
        distance = (apart.dot(apart) + 1e-20).sqrt()
        # One division serves both the normal and the inverse effective mass.
        inverse_effective_mass = split + split[:, None]
        scale = 1 / (distance * inverse_effective_mass)
        normal_velocity = (touching - distance).relu() * self.params.per_h
        if self.config.contact_friction:
            limit = self.params.contact_friction * normal_velocity
            slip = apart.cross(velocity - velocity[:, None]) * (scale * inverse_effective_mass)
            change = Vec(normal_velocity * scale, _within(-slip, limit) * scale).rotate(apart)
        else:
            change = apart * (normal_velocity * scale)
        return (velocity + change.sum(0) * inverse_mass).materialise()

    def agents_on_payloads(self, agents: Motion, payloads: RigidMotion, bodies: Bodies) -> tuple[Vec, RigidMotion]:
        """Contacts are [agents, parts, payloads, envs]."""
        if never(lambda: self._near_payloads(agents, payloads)):
            return agents.velocity, payloads
        (radius, inverse_mass), mass = (per_part(row) for row in self.discs), self.mass
        distance, normal = bodies.nearest(agents.position)
        distance, normal = materialise(distance), normal.materialise()
        arm = per_part(agents.position) - normal * distance - payloads.position
        velocity = per_part(agents.velocity) - mass.velocity_at(payloads, arm)
        contact = self._contact(distance - radius, normal, velocity, radius)

        own_total = contact.normal_velocity.sum((1, 2), keepdim=True)
        own = inverse_mass * contact.shares(own_total) if distance.shape[1] * distance.shape[2] > 1 else inverse_mass
        shares = contact.shares(contact.normal_velocity.sum((0, 1)))
        along, across = (own + shares * mass.inverse_effective_mass(arm, way) for way in (normal, normal.left()))
        impulse = self._impulse(contact, along, across).materialise()
        payloads = mass.push(payloads, -impulse.sum((0, 1)), -arm.cross(impulse).sum((0, 1)))
        return agents.velocity + impulse.sum((1, 2)) * self.discs.inverse_mass, payloads

    def agents_on_obstacles(self, agents: Motion, obstacles: Kinematic) -> Vec:
        """Contacts are [agents, 1, obstacles, envs]."""
        radius, velocity = per_part(self.discs.radius), agents.velocity.materialise()
        distance, normal = obstacles.bodies.nearest(agents.position)
        contact = self._contact(
            distance - radius, normal.materialise(), per_part(velocity) - obstacles.velocity, radius
        )
        change = self._impulse(contact, 1.0, 1.0) * contact.normal_velocity
        return velocity + change.sum((1, 2)) * (1 / (contact.normal_velocity.sum((1, 2)) + 1e-9))

    def agents_on_map(self, agents: Motion, plan: FloorPlan) -> Vec:
        """Each against its nearest wall."""
        distance, normal = plan.nearest(agents.position)
        radius, velocity = self.discs.radius, agents.velocity.materialise()
        return velocity + self._impulse(self._contact(distance - radius, normal, velocity, radius), 1.0, 1.0)

    def payloads_on_scenery(
        self, payloads: RigidMotion, bodies: Bodies, obstacles: Kinematic | None, walls: MapWalls | None
    ) -> RigidMotion:
        """The payloads' corners against walls and obstacles, and the corners of those against the payloads."""
        if obstacles is None and walls is None and never(lambda: self._near_walls(payloads)):
            return payloads
        totals, thinnest, corner = [], self.discs.radius[0], bodies.corners().materialise()
        touches = _map_touches(bodies, corner, walls) if walls else _arena_touches(bodies, corner, self.params)
        touches += _obstacle_touches(bodies, corner, obstacles) if obstacles else []
        for gap, normal, point, other_velocity in touches:
            arm = point - payloads.position
            velocity = self.mass.velocity_at(payloads, arm)
            contact = self._contact(gap, normal, velocity - other_velocity if other_velocity else velocity, thinnest)
            along, across = (self.mass.inverse_effective_mass(arm, way) for way in (normal, normal.left()))
            impulse = self._impulse(contact, along, across) * contact.normal_velocity
            terms = *impulse, arm.cross(impulse), contact.normal_velocity
            totals.append([term.sum(tuple(range(gap.dim() - 2))) for term in terms])
        x, y, moment, normal_velocity = (sum(column[1:], column[0]) for column in zip(*totals, strict=True))
        share = 1 / (normal_velocity + 1e-9)
        return self.mass.push(payloads, Vec(x, y) * share, moment * share)

    def within_walls(self, velocity: Vec, low: Vec, high: Vec) -> Vec:
        """Keeps a box from `low` to `high` inside the walls. This is exact."""
        wall, per_h = Vec(self.params.half_width, self.params.half_depth), self.params.per_h
        slowest, fastest = (-wall - low) * per_h, (wall - high) * per_h
        held = Vec(velocity.x.clamp(slowest.x, fastest.x), velocity.y.clamp(slowest.y, fastest.y))
        if not self.config.contact_friction:
            return held
        limit = (held - velocity).abs() * self.params.contact_friction
        return Vec(held.x - _within(held.x, limit.y), held.y - _within(held.y, limit.x))

    def _contact(self, gap: Tensor, normal: Vec, velocity: Vec, deepest: Tensor) -> Contact:
        """An overlap beyond `deepest` is undone over several substeps, so that it does not fire the bodies apart."""
        may_close = ((gap + deepest).relu() - deepest) * self.params.per_h
        return Contact(normal, materialise((-velocity.dot(normal) - may_close).relu()), normal.cross(velocity))

    def _impulse(self, contact: Contact, along: Tensor | float, across: Tensor | float) -> Vec:
        """On the first body, given the pair's inverse effective mass along the normal and across it."""
        push = contact.normal_velocity / along
        if not self.config.contact_friction:
            return contact.normal * push
        friction = _within(-contact.tangent_velocity / across, self.params.contact_friction * push)
        return Vec(push, friction).rotate(contact.normal)

    def _near_payloads(self, agents: Motion, payloads: RigidMotion) -> Tensor:
        """Where an agent might touch one in this substep."""
        speed = (agents.velocity[:, None] - payloads.velocity).length()
        distance = (agents.position[:, None] - payloads.position).length()
        return distance < self._swept_radius(payloads, speed) + self.discs.radius[:, None]

    def _near_walls(self, payloads: RigidMotion) -> Tensor:
        room = torch.minimum(*(Vec(self.params.half_width, self.params.half_depth) - payloads.position.abs()))
        return room < self._swept_radius(payloads, payloads.velocity.length())

    def _swept_radius(self, payloads: RigidMotion, speed: Tensor) -> Tensor:
        radius = self.mass.bounding_radius
        return radius + (speed + payloads.spin.abs() * radius if self.config.payload_turns else speed) * self.params.h


class _Touch(NamedTuple):
    """[..., payloads, envs]."""

    gap: Tensor
    normal: Vec  # the way that the payload is pushed
    point: Vec
    other_velocity: Vec | None


def _arena_touches(payloads: Bodies, corner: Vec, params: SolverParams) -> list[_Touch]:
    radius = payloads.shape.radius
    inwards, zero = Vec(*(torch.where(axis < 0, 1.0, -1.0) for axis in corner)), torch.zeros_like(corner.x)
    return [
        _Touch(wall + corner.dot(normal) - radius, normal, corner - normal * radius, None)
        for wall, normal in ((params.half_width, Vec(inwards.x, zero)), (params.half_depth, Vec(zero, inwards.y)))
    ]


def _map_touches(payloads: Bodies, corner: Vec, walls: MapWalls) -> list[_Touch]:
    """A wall's corner is a disc that fills its cell, which is how the distance field has it."""
    radius, (distance, outwards) = payloads.shape.radius, walls.plan.nearest(corner)
    own = _Touch(distance - radius, outwards, corner - outwards * radius, None)
    theirs = walls.corners[:, 0]
    distance, outwards = payloads.nearest(theirs)
    distance, outwards = materialise(distance), outwards.materialise()
    return [own, _Touch(distance - walls.plan.cell / 2, -outwards, per_part(theirs) - outwards * distance, None)]


def _obstacle_touches(payloads: Bodies, corner: Vec, obstacles: Kinematic) -> list[_Touch]:
    def payloads_last(rows: Tensor) -> Tensor:
        return materialise(rows.movedim(2, -2))  # [corners, parts, 1, obstacles, payloads, envs]

    distance, outwards = obstacles.bodies.nearest(corner)
    outwards, own_radius = Vec(*map(payloads_last, outwards)), payloads.shape.radius[:, None, None]
    point = corner[:, :, None, None] - outwards * own_radius
    own = _Touch(payloads_last(distance) - own_radius, outwards, point, obstacles.velocity[:, None])

    theirs = obstacles.bodies.corners().materialise()
    distance, outwards = payloads.nearest(theirs)  # [corners, 1, obstacles, parts, payloads, envs]
    distance, outwards = materialise(distance), outwards.materialise()
    gap, point = distance - per_part(obstacles.bodies.shape.radius), per_part(theirs) - outwards * distance
    return [own, _Touch(gap, -outwards, point, per_part(obstacles.velocity))]


def _within(values: Tensor, limit: Tensor) -> Tensor:
    """Clamped to +-`limit`, by a `relu`, which compiles to one instruction where `clamp` takes eight."""
    return (limit - (limit - values.abs()).relu()).copysign(values)
