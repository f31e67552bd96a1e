"""Dry friction between the payload and the floor, spread evenly over its area."""

import torch
from torch import Tensor

from envsim.compile.hints import stored
from envsim.config.static import Dials, Rules
from envsim.geometry.vec import Vec
from envsim.state import Load, RigidMotion

TINY = 1e-20


def slowed_by_floor(
    rules: Rules, dials: Dials, payload: RigidMotion, load: Load, footprint: Tensor | None
) -> RigidMotion:
    """After one substep. It never gains energy, and where friction can hold it, it stops dead."""
    braking = load.friction / load.mass * dials.friction_time  # m/s
    estimate = _on_ellipsoid(payload, load, braking)
    if footprint is None:  # it cannot turn, and for sliding alone the estimate is exact
        return estimate
    return _on_patches(payload, estimate, load, braking, rules.distinct(footprint))


def _on_ellipsoid(payload: RigidMotion, load: Load, braking: Tensor) -> RigidMotion:
    """Takes the impulses that the floor can give to fill an ellipsoid, which is exact for a pure slide or spin."""
    spin_braking = load.mass * load.lever.square() / load.inertia  # times as much, on the rim speed
    speed_squared, rim_speed = payload.vel.dot(payload.vel), payload.spin * load.lever
    momentum = (speed_squared + (rim_speed / spin_braking).square() + TINY).sqrt()
    slip = (1 - braking / momentum).relu() * (speed_squared + rim_speed.square()).sqrt()
    sliding, spinning = (slip / (slip + loss + TINY) for loss in (braking, braking * spin_braking))
    return payload._replace(vel=(payload.vel * sliding).stored(), spin=stored(payload.spin * spinning))


def _on_patches(
    payload: RigidMotion, estimate: RigidMotion, load: Load, braking: Tensor, footprint: Tensor
) -> RigidMotion:
    """The ellipsoid resists turning nearly twice too much while the payload slides, so sum over patches instead.

    Each patch acts as the damper that gives its full friction at the estimated speed. That leaves three linear
    equations, per unit of mass and in the payload's frame.
    """
    place, share, blur = Vec(footprint[0], footprint[1]), footprint[2], footprint[3]
    axis = Vec.at_angle(payload.angle).stored()
    slip = estimate.vel.seen_from(axis).stored() + place.left() * estimate.spin
    damping = share * (slip.dot(slip) + (blur * estimate.spin).square() + TINY).rsqrt()
    gyration_squared = load.inertia / load.mass
    sliding = 1 + braking * damping.sum(0)
    coupling = (place.left() * damping).sum(0) * (braking / sliding)
    turning = gyration_squared + braking * (damping * (place.dot(place) + blur.square())).sum(0)

    vel = payload.vel.seen_from(axis)
    spin = stored((gyration_squared * payload.spin - coupling.dot(vel)) / (turning - coupling.dot(coupling) * sliding))
    vel = (vel * (1 / sliding) - coupling * spin).turned(axis)
    moves = estimate.vel.dot(estimate.vel) + estimate.spin.square() > 0
    return payload._replace(vel=vel * moves, spin=torch.where(moves, spin, 0.0))
