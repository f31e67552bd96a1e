"""Moves the bodies through one step, in semi-implicit Euler substeps of drive, drag, contacts and floor friction."""

from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import repeat
from envsim.geometry.bodies import Bodies
from envsim.geometry.vec import Vec
from envsim.parts import Motion, Obstacles, RigidMotion, Wheels
from envsim.physics.contacts import Discs, Kinematic, MapWalls, MassProperties, Solver
from envsim.physics.friction import FloorFriction
from envsim.physics.wheels import Rolling, TwistDrive
from envsim.state import State
from envsim.world import World


class Moving(NamedTuple):
    """What a substep changes."""

    agents: Motion
    payloads: RigidMotion
    time: Tensor | None  # s since the step began, if obstacles move
    rolling: Rolling | None


class Tyres(NamedTuple):
    """[agents, envs]."""

    axle: Vec
    grip: Tensor  # m/s of sideways speed that they remove in a substep


class Fixed(NamedTuple):
    """What holds for a whole step. Obstacles are where they were as it began."""

    solver: Solver
    drive: Vec | TwistDrive  # [agents, envs]: m/s that a force adds in a substep
    tyres: Tyres | None
    payloads: Bodies
    extent: tuple[Vec, Vec] | None  # the payloads' bounds about their centroids, where only walls meet them squarely
    floor: FloorFriction | None
    obstacles: Kinematic | None
    obstacles_by_payload: Kinematic | None  # those that it may touch
    map: MapWalls | None


def integrate(world: World, state: State, command: Vec) -> State:
    """The state after a step under `Actuation.command`."""
    moved = repeat(substep, world.substeps, *begin(world, state, command))
    if moved.rolling:
        state = state.replace(wheels=Wheels(moved.rolling.heading), motors=moved.rolling.motors)
    return state.replace(agents=moved.agents, payloads=moved.payloads)


def begin(world: World, state: State, command: Vec) -> tuple[Moving, Fixed]:
    config, params, payloads = world.config, world.params, state.payload_bodies()
    discs = Discs(state.agent_properties.radius, 1 / state.agent_properties.mass)
    radii, inverse_mass = state.payload_radii, 1 / state.payload_properties.mass
    inverse_inertia = inverse_mass / radii.gyration.square() if config.payload_turns else None
    solver = Solver(config, world.solver, discs, MassProperties(inverse_mass, inverse_inertia, radii.bounding))

    per_newton = params.impulse_time * discs.inverse_mass
    drive: Vec | TwistDrive = command * per_newton
    tyres = rolling = None
    if "motors" in state:
        drive, rolling = (
            TwistDrive.of(state, command, solver.params.h, per_newton),
            Rolling(state.wheels.heading, state.motors),
        )
    elif "wheels" in state:
        tyres = Tyres(Vec.at_angle(state.wheels.heading).left(), params.grip * per_newton)
    floor = FloorFriction.of(state, params.friction_time, config.payload_turns) if config.floor_friction else None
    obstacles = by_payload = extent = None
    if "obstacles" in state:
        velocity = state.obstacles.velocity(state.episode.steps, params.dt)
        obstacles = by_payload = Kinematic(state.obstacle_bodies(), velocity)
        if config.obstacles_far_apart:
            by_payload = _nearest_obstacle(state, obstacles)
    elif not (config.payload_turns or config.has_map):
        low, high = payloads.bounds()
        extent = low - payloads.position, high - payloads.position
    walls = MapWalls.around(payloads, world.walls) if world.walls else None
    fixed = Fixed(solver, drive, tyres, payloads, extent, floor, obstacles, by_payload, walls)
    time = torch.zeros_like(params.dt) if config.moving_obstacles else None
    return Moving(state.agents, state.payloads, time, rolling), fixed


def substep(now: Moving, fixed: Fixed) -> Moving:
    solver, position, payloads = fixed.solver, now.agents.position, now.payloads
    h, decay, turns = solver.params.h, solver.params.decay, solver.config.payload_turns
    axis = Vec.at_angle(payloads.angle).materialise() if turns else fixed.payloads.axis
    bodies = Bodies(fixed.payloads.shape, payloads.position, axis)

    velocity, rolling = now.agents.velocity * decay, now.rolling
    if isinstance(fixed.drive, TwistDrive):
        assert rolling is not None
        velocity, rolling = fixed.drive.roll(velocity, rolling, h)
    else:
        velocity = velocity + fixed.drive
    driven = velocity
    if fixed.tyres:
        velocity = velocity - fixed.tyres.axle * velocity.dot(fixed.tyres.axle).clamp(
            -fixed.tyres.grip, fixed.tyres.grip
        )
    payloads = payloads._replace(velocity=payloads.velocity * decay, spin=payloads.spin * decay)

    # Each stage sees the result of the one before, and the least yielding contacts come last.
    velocity = solver.between_agents(Motion(position, velocity))
    velocity, payloads = solver.agents_on_payloads(Motion(position, velocity), payloads, bodies)
    if fixed.obstacles:
        velocity = solver.agents_on_obstacles(Motion(position, velocity), fixed.obstacles.after(now.time))
    if fixed.map:
        velocity = solver.agents_on_map(Motion(position, velocity), fixed.map.plan)
    else:
        radius = Vec(solver.discs.radius, solver.discs.radius)
        velocity = solver.within_walls(velocity, position - radius, position + radius)
    if fixed.extent:
        low, high = (payloads.position + corner for corner in fixed.extent)
        payloads = payloads._replace(velocity=solver.within_walls(payloads.velocity, low, high))
    else:
        near = fixed.obstacles_by_payload
        payloads = solver.payloads_on_scenery(payloads, bodies, near.after(now.time) if near else None, fixed.map)
    if fixed.floor:
        payloads = fixed.floor.slow(payloads, axis)

    payloads = payloads._replace(
        position=payloads.position + payloads.velocity * h, angle=payloads.angle + payloads.spin * h
    )
    time, rolling = None if now.time is None else now.time + h, rolling and rolling.loaded(velocity - driven)
    return Moving(Motion(position + velocity * h, velocity), payloads, time, rolling)


def _nearest_obstacle(state: State, obstacles: Kinematic) -> Kinematic:
    """To the payload, as [1, envs]."""
    gaps = obstacles.bodies.nearest(state.payloads.position)[0].amin((0, 1))
    index = torch.arange(len(gaps), device=gaps.device)[:, None]
    is_nearest = torch.where(index == gaps.argmin(0), 1.0, 0.0)

    def of_nearest(rows: Vec) -> Vec:
        return (rows * is_nearest).sum(0)[None]

    nearest: Obstacles = State(
        {"obstacles": (state.tensor("obstacles") * is_nearest).sum(1, True)}, state.shapes
    ).obstacles
    return Kinematic(nearest.at(of_nearest(obstacles.bodies.position)), of_nearest(obstacles.velocity))
