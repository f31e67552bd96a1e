"""One episode's bodies as a MuJoCo model: robots on two driven wheels and two casters, a payload, and walls."""

import math
from collections.abc import Iterator

import mujoco
import numpy as np
from numpy.typing import NDArray

from envsim.config.task import Task
from envsim.geometry.bodies import Bodies
from envsim.geometry.vec import Vec
from envsim.maps.grid import Grid, Points
from envsim.state import State

GRAVITY = 9.81
TIMESTEP = 0.005  # s, at most
HEIGHT = 0.25  # m, of walls, obstacles and the payload
FOOT = 0.008  # m: the radius of the payload's feet and of the casters
MARGIN = 4.0  # m around the routes, beyond which the map is taken to be solid
ON_THE_FLOOR, FLOOR = {"contype": 0, "conaffinity": 2}, {"contype": 2, "conaffinity": 0}  # each meets only the other
SPHERE, BOX, CYLINDER = (getattr(mujoco.mjtGeom, f"mjGEOM_{name}") for name in ("SPHERE", "BOX", "CYLINDER"))


def wheel_radius(robot_radius: NDArray | float) -> NDArray:
    return np.minimum(0.035, np.divide(robot_radius, 3))


def build_model(task: Task, grid: Grid, state: State) -> mujoco.MjModel:
    """`state` is of one env. The payload's joint comes first, then each robot's own and its left and right wheel's."""
    spec = mujoco.MjSpec()
    spec.compiler.degree, option = False, spec.option
    option.timestep, option.impratio = task.dt / math.ceil(task.dt / TIMESTEP), 5
    option.integrator, option.cone = mujoco.mjtIntegrator.mjINT_IMPLICITFAST, mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.default.geom.friction[0] = max(task.contact_friction, mujoco.mjMINMU)  # a contact takes the larger of two
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], friction=[0, 0, 0], condim=1, **FLOOR)
    _add_walls(spec, grid, np.vstack([_points(state.route.points), _points(state.approaches.points)]))
    if "obstacles" in state:
        for corners, radius in _parts(state.obstacle_bodies()):
            _add_prism(spec, spec.worldbody, corners, radius)
    _add_payload(spec, state)
    for index in range(task.agents.count):
        _add_robot(spec, state, index)
    model = spec.compile()
    is_free = model.jnt_type[model.dof_jntid] == mujoco.mjtJoint.mjJNT_FREE
    model.dof_damping[is_free] = -math.log(1 - task.drag) / 0.1 * model.dof_M0[is_free]
    return model


def solid_rectangles(solid: NDArray[np.bool_]) -> Iterator[tuple[int, int, int, int]]:
    """Left, bottom, right and top of rectangles that cover the solid cells. Equal runs in a row of columns make one."""
    begun: dict[tuple[int, int], int] = {}
    for column, cells in enumerate(np.pad(solid, ((0, 1), (1, 1)))):
        edges = np.flatnonzero(np.diff(cells)).tolist()
        runs = {run: begun.pop(run, column) for run in zip(edges[::2], edges[1::2], strict=True)}
        yield from ((left, bottom, column, top) for (bottom, top), left in begun.items())
        begun = runs


def _add_walls(spec: mujoco.MjSpec, grid: Grid, places: Points) -> None:
    first = np.maximum((places.min(0) - MARGIN - grid.corner) // grid.cell, 0).astype(int)
    last = ((places.max(0) + MARGIN - grid.corner) // grid.cell).astype(int)
    for rectangle in solid_rectangles(np.pad(grid.solid[first[0] : last[0], first[1] : last[1]], 2, constant_values=1)):
        low, high = (np.reshape(rectangle, (2, 2)) + first - 2) * grid.cell + grid.corner
        spec.worldbody.add_geom(type=BOX, pos=[*(low + high) / 2, HEIGHT / 2], size=[*(high - low) / 2, HEIGHT / 2])


def _add_payload(spec: mujoco.MjSpec, state: State) -> None:
    bodies, mass = state.payload_bodies(), state.payload_properties.mass.item()
    body = _add_free_body(spec, [*state.payload_pos[0].tolist(), 0], state.payloads.angle.item())
    body.explicitinertial, body.mass, body.ipos = True, mass, [0, 0, HEIGHT / 4]
    body.inertia = np.full(3, mass * state.payload_radii.gyration.item() ** 2)
    zero = 0 * bodies.position.x
    friction = [max(state.payload_properties.friction.item() / GRAVITY, mujoco.mjMINMU), 0, 0]
    for corners, radius in _parts(bodies._replace(position=Vec(zero, zero), axis=Vec(zero + 1, zero))):
        _add_prism(spec, body, corners, radius)
        feet = corners[0] + radius * 2 / 3 * np.vstack([np.eye(2), -np.eye(2)]) if radius else corners
        for foot in np.unique(feet, axis=0):
            body.add_geom(type=SPHERE, size=[FOOT, 0, 0], pos=[*foot, FOOT], friction=friction, **ON_THE_FLOOR)


def _add_robot(spec: mujoco.MjSpec, state: State, index: int) -> None:
    agents, track = state.agent_properties, state.drive_properties.track[index].item()
    radius, mass, traction = (column[index].item() for column in (agents.radius, agents.mass, agents.capacity))
    wheel = float(wheel_radius(radius))
    body = _add_free_body(spec, [*state.agent_pos[0, index].tolist(), wheel], state.wheels.heading[index].item())
    body.add_geom(type=CYLINDER, size=[radius, wheel / 2, 0], mass=0.94 * mass)
    caster = {"type": SPHERE, "size": [FOOT, 0, 0], "mass": 0, "condim": 1, **ON_THE_FLOOR}
    for along in -0.85 * radius, 0.85 * radius:  # just clear of the floor, so that the wheels bear the weight
        body.add_geom(pos=[along, 0, FOOT + 5e-4 - wheel], **caster)
    stall_torque = 2 * traction * wheel  # four times what makes a wheel slip
    for name, side in ("left", 1), ("right", -1):
        hub = body.add_body(pos=[0, side * track / 2, 0])
        hub.add_joint(name=f"{name} {index}", axis=[0, 1, 0], armature=2 * mass * wheel**2)
        grip = [traction / (mass * GRAVITY), 0, 0]
        hub.add_geom(type=SPHERE, size=[wheel, 0, 0], mass=0.03 * mass, friction=grip, **ON_THE_FLOOR)
        motor = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=f"{name} {index}")
        motor.set_to_velocity(kv=stall_torque * wheel / 0.06)  # it stalls at 0.06 m/s below its command
        motor.forcerange = -stall_torque, stall_torque


def _add_free_body(spec: mujoco.MjSpec, position: list[float], angle: float) -> mujoco.MjsBody:
    body = spec.worldbody.add_body(pos=position, quat=[math.cos(angle / 2), 0, 0, math.sin(angle / 2)])
    body.add_freejoint()
    return body


def _add_prism(spec: mujoco.MjSpec, body: mujoco.MjsBody, corners: Points, radius: float) -> None:
    if radius:
        body.add_geom(type=CYLINDER, size=[radius, HEIGHT / 2, 0], pos=[*corners[0], HEIGHT / 2])
    else:
        centre = corners.mean(0)
        vertices = [[*corner, height] for corner in corners - centre for height in (0, HEIGHT)]
        mesh = spec.add_mesh(name=f"part {len(spec.meshes)}", uservert=np.ravel(vertices))
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, pos=[*centre, 0])


def _parts(bodies: Bodies) -> list[tuple[Points, float]]:
    """Without the repeats and the empty ones that pad a shape."""
    parts = {(tuple(map(tuple, corners)), radius) for corners, radius in bodies.listed_parts()}
    return [(np.array(corners), radius) for corners, radius in sorted(parts) if radius or len(set(corners)) > 2]


def _points(points: Vec) -> Points:
    return points.stack(-1).reshape(-1, 2).numpy()
