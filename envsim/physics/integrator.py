"""Moves the bodies through one step, in substeps of drive, drag, contacts and floor friction."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor

from envsim.compile.hints import Named, repeat, stored
from envsim.config.static import Dials, Rules
from envsim.geometry.convex import Convex
from envsim.geometry.vec import Vec
from envsim.physics import contacts
from envsim.physics.friction import slowed_by_floor
from envsim.state import Load, Motion, Paths, RigidMotion, Robots, State


def move(rules: Rules, packed_dials: Tensor, substeps: Tensor, state: State, force: Vec) -> tuple[Tensor, Tensor]:
    """`state.agents` and `state.payload` after a step under `force`, [agents, envs] in N."""
    moved = repeat(functools.partial(_substep, rules), substeps, *_prepared(rules, packed_dials, state, force))
    return moved["agents"], moved["payload"]


def stages(rules: Rules, packed_dials: Tensor, substeps: int, state: State, force: Vec) -> Iterator[Named]:
    """How things stand before each substep of `move`."""
    moving, given = _prepared(rules, packed_dials, state, force)
    for _ in range(substeps):
        yield given | moving
        moving = _substep(rules, given | moving)


def _prepared(rules: Rules, packed_dials: Tensor, state: State, force: Vec) -> tuple[Named, Named]:
    """What a substep changes, and what it only reads."""
    dials = Dials(*packed_dials)
    given = {
        "agents": state.agents,
        "payload": state.payload,
        "dials": packed_dials,
        "load": state.load,
        "shape": state.payload_shape,
        "kick": (force * (dials.impulse_time / rules.agent_mass)).stack(),
    }
    if state.footprint.shape[1]:
        given["footprint"] = state.footprint
    if rules.differential:
        given["axle"] = Vec.at_angle(Robots(*state.robots).heading).left().stack()
    if state.obstacle_paths.shape[1]:
        paths = Paths(*state.obstacle_paths)
        centre = paths.centre(state.steps)
        given["obstacles"] = Motion(centre, (paths.centre(state.steps + 1) - centre) * dials.per_dt).pack()
        given["obstacle_shapes"] = state.obstacle_shapes
        if rules.one_obstacle_at_a_time:
            gaps = Convex.unpack(state.obstacle_shapes).nearest(RigidMotion.unpack(state.payload).pos - centre)[0]
            index = torch.arange(gaps.shape[0], device=gaps.device)[:, None]
            given["is_nearest"] = (index == gaps.argmin(0)).float()
            given["nearest_shape"] = (state.obstacle_shapes * given["is_nearest"]).sum(2, keepdim=True)
    moving = {name: given.pop(name) for name in ["agents", "payload"] + ["obstacles"] * rules.moving_obstacles}
    return moving, given


def _substep(rules: Rules, now: Named) -> Named:
    dials, load = Dials(*now["dials"]), Load(*now["load"])
    agents, payload = Motion.unpack(now["agents"]), RigidMotion.unpack(now["payload"])
    shape = rules.payload_outline(now["shape"], payload)
    moved, obstacles, by_payload = {}, None, None
    if "obstacles" in now:
        path = Motion.unpack(now["obstacles"])
        obstacles = by_payload = contacts.Obstacles.placed(now["obstacle_shapes"], now["obstacles"])
        if rules.one_obstacle_at_a_time:
            nearest_path = stored((now["obstacles"] * now["is_nearest"]).sum(1, keepdim=True))
            by_payload = contacts.Obstacles.placed(now["nearest_shape"], nearest_path)
        moved["obstacles"] = Motion(path.pos + path.vel * dials.h, path.vel).pack()

    vel = agents.vel * dials.decay + Vec(*now["kick"])
    if rules.differential:
        axle = Vec(*now["axle"])
        vel = vel - axle * vel.dot(axle).clamp(-dials.grip, dials.grip)
    payload = payload._replace(vel=payload.vel * dials.decay, spin=payload.spin * dials.decay)

    # Each stage sees the result of the one before, and the least yielding contacts come last.
    agents = contacts.between_agents(rules, dials, Motion(agents.pos, vel))
    agents, payload = contacts.agents_on_payload(rules, dials, agents, payload, load, shape)
    if obstacles is not None:
        agents = contacts.agents_on_obstacles(rules, dials, agents, obstacles)
    vel = contacts.within_walls(rules, dials, agents.vel, agents.pos, agents.pos, rules.agent_radius)
    if rules.turns or obstacles is not None:
        payload = contacts.payload_on_scenery(rules, dials, payload, load, shape, by_payload)
    else:
        payload = payload._replace(vel=contacts.within_walls(rules, dials, payload.vel, *shape.bounds(), 0.0))
    if rules.floor_friction:
        payload = slowed_by_floor(rules, dials, payload, load, now.get("footprint"))

    payload = payload._replace(pos=payload.pos + payload.vel * dials.h, angle=payload.angle + payload.spin * dials.h)
    return moved | {"agents": Motion(agents.pos + vel * dials.h, vel).pack(), "payload": payload.pack()}
