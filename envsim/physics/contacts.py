"""Contacts: inelastic impulses, one pass per substep.

A contact acts when the bodies would otherwise overlap at the end of the substep. All contacts of a kind are
solved at once, so a body with several of them lends each a share of its mass. A lone contact is then
exact, and a crowd is soft but stable. `limits.substeps` keeps the softness within bounds.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import never, stored
from envsim.config.static import Dials, Rules
from envsim.geometry.convex import Convex
from envsim.geometry.vec import Vec
from envsim.state import Load, Motion, RigidMotion


class Obstacles(NamedTuple):
    """They follow their paths whatever they hit."""

    shape: Convex  # in the world
    vel: Vec  # [obstacles, envs]

    @staticmethod
    def placed(packed_shapes: Tensor, packed_motion: Tensor) -> "Obstacles":
        centre, vel = Motion.unpack(packed_motion)
        return Obstacles(Convex.unpack(packed_shapes).moved(centre), vel)


class Contact(NamedTuple):
    normal: Vec  # the way that the first body is pushed
    closing: Tensor  # m/s along the normal that must go; 0 where the contact is idle
    slip: Tensor  # m/s of the first body over the second, left of the normal

    @staticmethod
    def across(rules: Rules, dials: Dials, gap: Tensor, normal: Vec, velocity: Vec) -> "Contact":
        # Deep overlaps are undone over several substeps, so that they do not fire bodies apart.
        may_close = gap.clamp(min=-rules.agent_radius) * dials.per_h
        return Contact(normal, stored((-velocity.dot(normal) - may_close).relu()), normal.cross(velocity))

    def split(self, all_closing: Tensor) -> Tensor:
        """Into how many shares like this contact's a body's mass is split. The harder pressed, the larger its share."""
        return (all_closing + 1e-9) / (self.closing + 1e-9)

    def impulse(self, rules: Rules, give: Tensor | float, give_sideways: Tensor | float) -> Vec:
        """On the first body. `give` is the change in relative velocity per unit of impulse."""
        push = self.closing / give
        if not rules.contact_friction:
            return self.normal * push
        limit = rules.contact_friction * push
        return Vec(push, (-self.slip / give_sideways).clamp(-limit, limit)).turned(self.normal)


def between_agents(rules: Rules, dials: Dials, agents: Motion) -> Motion:
    """Contacts are [agent, other, envs]. They are measured where the agents are about to be."""
    diameter, ahead, vel = 2 * rules.agent_radius, (agents.pos + agents.vel * dials.h).stored(), agents.vel

    # Into how many shares each agent's mass is split. In a plane, six neighbours are as stiff as three in a line.
    apart = ahead[:, None] - ahead
    neighbours = (apart.dot(apart) < diameter**2).float().sum(1) - 1  # less itself
    if never(lambda: neighbours):
        return agents
    shares = stored((0.4 + 0.6 * neighbours).clamp(1, 3))

    # The order of the two agents parts coincident centres. An agent and itself get no normal.
    index = torch.arange(ahead.x.shape[0], device=ahead.x.device, dtype=torch.float32)[:, None]
    apart = Vec(apart.x + (index[:, None] - index).clamp(-1, 1) * 1e-7, apart.y)
    distance = (apart.dot(apart) + 1e-20).sqrt()
    normal, give = apart * (1 / distance), shares[:, None] + shares
    contact = Contact(normal, (diameter - distance).relu() * dials.per_h, normal.cross(vel[:, None] - vel))
    return Motion(agents.pos, vel + contact.impulse(rules, give, give).sum(1))


def agents_on_payload(
    rules: Rules, dials: Dials, agents: Motion, payload: RigidMotion, load: Load, shape: Convex
) -> tuple[Motion, RigidMotion]:
    """Contacts are [agents, parts, envs]. `shape` is in the world."""
    if never(lambda: _in_reach(rules, dials, agents, payload, load)):
        return agents, payload
    centre = agents.pos[:, None]
    distance, normal = shape.nearest(centre)
    arm = centre - normal * distance - payload.pos
    velocity = agents.vel[:, None] - _velocity_at(rules, payload, arm)
    contact = Contact.across(rules, dials, distance - rules.agent_radius, normal, velocity)

    per_agent = contact.closing.sum(1, keepdim=True)
    agent_give = (contact.split(per_agent) if distance.shape[1] > 1 else 1) / rules.agent_mass
    sharing = contact.split(per_agent.sum(0))
    give, give_sideways = _payload_give(rules, load, arm, normal)
    impulse = contact.impulse(rules, agent_give + sharing * give, agent_give + sharing * give_sideways).stored()
    pushed = _pushed(rules, payload, load, -impulse.sum((0, 1)), -arm.cross(impulse).sum((0, 1)))
    return Motion(agents.pos, agents.vel + impulse.sum(1) * (1 / rules.agent_mass)), pushed


def agents_on_obstacles(rules: Rules, dials: Dials, agents: Motion, obstacles: Obstacles) -> Motion:
    """Contacts are [agents, obstacles, envs]."""
    distance, normal = obstacles.shape.nearest(agents.pos[:, None])
    contact = Contact.across(rules, dials, distance - rules.agent_radius, normal, agents.vel[:, None] - obstacles.vel)
    sharing = contact.split(contact.closing.sum(1, keepdim=True))
    change = contact.impulse(rules, sharing, sharing).stored().sum(1)
    return Motion(agents.pos, agents.vel + change)


def payload_on_scenery(
    rules: Rules, dials: Dials, payload: RigidMotion, load: Load, shape: Convex, obstacles: Obstacles | None
) -> RigidMotion:
    """The payload's corners against walls and obstacles, and the obstacles' corners against the payload."""
    corner, radius = shape.corner, shape.radius
    zero = torch.zeros_like(corner.x)
    # Each entry: the gap, the way that the payload is pushed, the point of contact, the other body's velocity.
    touches = []
    for normal in (Vec(-corner.x.sign(), zero), Vec(zero, -corner.y.sign())):
        touches.append((dials.wall + corner.dot(normal) - radius, normal, corner - normal * radius, Vec(zero, zero)))
    if obstacles is not None:
        own, own_radius = corner[:, :, None], radius[:, None]  # [edges, parts, 1, envs]
        distance, normal = obstacles.shape.nearest(own)
        touches.append((distance - own_radius, normal, own - normal * own_radius, obstacles.vel))
        theirs, their_radius = obstacles.shape.corner[:, :, None], obstacles.shape.radius[:, None]
        distance, normal = shape.nearest(theirs)
        touches.append((distance - their_radius, -normal, theirs - normal * distance, obstacles.vel[:, None]))

    sums = []
    for gap, normal, point, other_velocity in touches:
        arm = point - payload.pos
        contact = Contact.across(rules, dials, gap, normal, _velocity_at(rules, payload, arm) - other_velocity)
        impulse = contact.impulse(rules, *_payload_give(rules, load, arm, normal)).stored() * contact.closing
        terms = impulse.x, impulse.y, arm.cross(impulse), contact.closing
        sums.append([term.sum(tuple(range(gap.dim() - 1))) for term in terms])
    x, y, moment, all_closing = (sum(column[1:], column[0]) for column in zip(*sums, strict=True))
    share = 1 / (all_closing + 1e-9)
    return _pushed(rules, payload, load, Vec(x, y) * share, moment * share)


def within_walls(rules: Rules, dials: Dials, vel: Vec, low: Vec, high: Vec, margin: float) -> Vec:
    """The velocity that keeps a box from `low` to `high` at least `margin` inside the walls. This is exact."""
    room = Vec(dials.wall - margin, dials.wall - margin)
    slowest, fastest = (-room - low) * dials.per_h, (room - high) * dials.per_h
    held = Vec(vel.x.clamp(slowest.x, fastest.x), vel.y.clamp(slowest.y, fastest.y))
    if not rules.contact_friction:
        return held
    limit_x, limit_y = ((change * rules.contact_friction).abs() for change in (held.y - vel.y, held.x - vel.x))
    return Vec(held.x - held.x.clamp(-limit_x, limit_x), held.y - held.y.clamp(-limit_y, limit_y))


def _in_reach(rules: Rules, dials: Dials, agents: Motion, payload: RigidMotion, load: Load) -> Tensor:
    """[agents, envs]: might touch the payload in this substep."""
    speed = (agents.vel - payload.vel).length()
    speed = speed + payload.spin.abs() * load.reach if rules.turns else speed
    return (agents.pos - payload.pos).length() < load.reach + rules.agent_radius + speed * dials.h


def _velocity_at(rules: Rules, payload: RigidMotion, arm: Vec) -> Vec:
    return payload.vel + arm.left() * payload.spin if rules.turns else payload.vel


def _payload_give(rules: Rules, load: Load, arm: Vec, normal: Vec) -> tuple[Tensor, Tensor]:
    """Change in the velocity at `arm` per unit of impulse, along the normal and across it."""
    sliding = 1 / load.mass
    if not rules.turns:
        return sliding, sliding
    turning = 1 / load.inertia
    return sliding + arm.cross(normal).square() * turning, sliding + arm.dot(normal).square() * turning


def _pushed(rules: Rules, payload: RigidMotion, load: Load, impulse: Vec, moment: Tensor) -> RigidMotion:
    spin = stored(payload.spin + moment / load.inertia) if rules.turns else payload.spin
    return RigidMotion(payload.pos, (payload.vel + impulse * (1 / load.mass)).stored(), payload.angle, spin)
