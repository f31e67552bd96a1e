"""Dry friction between a payload and the floor, spread evenly over its area."""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise, never
from envsim.geometry.library import Footprint
from envsim.geometry.vec import Vec
from envsim.parts import RigidMotion
from envsim.state import State

TINY = 1e-20


class FloorFriction(NamedTuple):
    """[payloads, envs]."""

    braking: Tensor  # m/s that a pure slide loses in a substep
    lever: Tensor  # m: the floor holds its force times this against turning
    gyration: Tensor  # m
    size: Tensor  # m
    footprint: Footprint | None  # None where it cannot turn

    @staticmethod
    def of(state: State, friction_time: Tensor, turns: bool) -> FloorFriction:
        properties, radii = state.payload_properties, state.payload_radii
        footprint = state.shapes.footprint_of(properties.shape) if turns else None
        return FloorFriction(
            properties.friction * friction_time, radii.mean, radii.gyration, properties.size, footprint
        )

    def slow(self, motion: RigidMotion, axis: Vec) -> RigidMotion:
        """After one substep. It never gains energy, and where friction can hold it, it stops dead."""
        if never(lambda: motion.velocity.x.abs() + motion.velocity.y.abs() + motion.spin.abs()):
            return motion
        estimate = self._on_ellipsoid(motion)
        if self.footprint is None:  # for sliding alone the estimate is exact
            return estimate
        return self._on_patches(motion, estimate, axis, self.footprint)

    def _on_ellipsoid(self, motion: RigidMotion) -> RigidMotion:
        """The ellipsoidal limit surface, which is exact for a pure slide or a pure spin."""
        spin_braking = (self.lever / self.gyration).square()  # times as much, on the rim speed
        speed_squared, rim_speed = motion.velocity.dot(motion.velocity), motion.spin * self.lever
        momentum = (speed_squared + (rim_speed / spin_braking).square() + TINY).sqrt()
        slip = materialise((1 - self.braking / momentum).relu() * (speed_squared + rim_speed.square()).sqrt())
        sliding, spinning = (slip / (slip + loss + TINY) for loss in (self.braking, self.braking * spin_braking))
        return motion._replace(
            velocity=(motion.velocity * sliding).materialise(), spin=materialise(motion.spin * spinning)
        )

    def _on_patches(self, motion: RigidMotion, estimate: RigidMotion, axis: Vec, patches: Footprint) -> RigidMotion:
        """The ellipsoid resists turning nearly twice too much while the payload slides, so sum over patches instead.

        Each patch acts as the damper that gives its full friction at the estimated speed. That leaves three linear
        equations, per unit of mass, in the payload's frame and with its size as the unit of the arms.
        """
        arm, edge_speed = patches.centre.left(), materialise(estimate.spin * self.size)
        slip = estimate.velocity.inverse_rotate(axis).materialise() + arm * edge_speed
        damping = patches.share / (slip.dot(slip) + (patches.blur * edge_speed).square() + TINY).sqrt()
        inertia = (self.gyration / self.size).square()
        sliding = materialise(1 + self.braking * damping.sum(0))
        coupling = ((arm * damping).sum(0) * (self.braking / sliding)).materialise()
        turning = inertia + self.braking * (damping * (arm.dot(arm) + patches.blur.square())).sum(0)

        velocity = motion.velocity.inverse_rotate(axis)
        momentum = inertia * motion.spin * self.size - coupling.dot(velocity)
        edge_speed = materialise(momentum / (turning - coupling.dot(coupling) * sliding))
        velocity = (velocity * (1 / sliding) - coupling * edge_speed).rotate(axis)
        moves = torch.where(estimate.velocity.dot(estimate.velocity) + estimate.spin.square() > 0, 1.0, 0.0)
        return motion._replace(velocity=velocity * moves, spin=edge_speed / self.size * moves)
