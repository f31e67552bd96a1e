"""Hand-placed scenes, and the same bodies as shapely sees them."""

import math

import shapely
import torch
from envsim.geometry.convex import Convex
from shapely import affinity

from envsim import load_task, make_env
from envsim.geometry.vec import Vec
from envsim.state import Motion

FAR_GOAL = {"goal.x": 1.3, "goal.y": 1.3, "goal.radius": 0.001, "goal.delivered_when": "centred"}

# Written out here, in metres, so that the tests do not lean on the product's own table.
OUTLINES = {
    "square": [(0, 0), (0.3, 0), (0.3, 0.3), (0, 0.3)],
    "rectangle": [(0, 0), (0.3, 0), (0.3, 0.15), (0, 0.15)],
    "triangle": [(0, 0), (0.3, 0), (0.15, 0.15 * math.sqrt(3))],
    "L": [(0, 0), (0.3, 0), (0.3, 0.1), (0.1, 0.1), (0.1, 0.3), (0, 0.3)],
    "T": [(0.1, 0), (0.2, 0), (0.2, 0.2), (0.3, 0.2), (0.3, 0.3), (0, 0.3), (0, 0.2), (0.1, 0.2)],
    "U": [(0, 0), (0.3, 0), (0.3, 0.3), (0.2, 0.3), (0.2, 0.1), (0.1, 0.1), (0.1, 0.3), (0, 0.3)],
}
SHAPES = [*OUTLINES, "disc"]


def outline(name):
    """About its centroid."""
    shape = shapely.Point(0, 0).buffer(0.15, quad_segs=512) if name == "disc" else shapely.Polygon(OUTLINES[name])
    return affinity.translate(shape, -shape.centroid.x, -shape.centroid.y)


def posed(shape, position, angle):
    return affinity.translate(affinity.rotate(shape, angle, origin=(0, 0), use_radians=True), *position)


def scene(task, agents, payload=(0, 0), angle=0, velocities=None, changes=None):
    """One eager env with unit capacities, the bodies where they are told to be, and a goal out of the way."""
    plain = load_task(task, {"agents.capacity": 1, "max_steps": 100_000, **FAR_GOAL})
    env = make_env(plain, 1, len(agents), compile=False, changes=changes)
    env.reset()
    env.state.agent_pos[0] = torch.tensor(agents, dtype=torch.float32)
    env.state.agent_vel[0] = torch.tensor(velocities or [(0, 0)] * len(agents), dtype=torch.float32)
    env.state.payload_pos[0] = torch.tensor(payload, dtype=torch.float32)
    env.state.payload_angle[0] = angle
    return env


def drive(env, action, steps):
    """Holds one action, or one per agent, and returns the last Step."""
    actions = torch.tensor(action, dtype=torch.float32).expand(env.num_envs, env.num_agents, 2)
    return [env.step(actions) for _ in range(steps)][-1]


def chase(env):
    """Actions that ram the payload."""
    return (env.state.payload_pos[:, None] - env.state.agent_pos) * 100


def as_shapely(convex: Convex, env):
    corners, radii = convex.corner.stack(-1)[:, :, env].transpose(0, 1).tolist(), convex.radius[:, env].tolist()
    parts = zip(corners, radii, strict=True)
    return [shapely.Point(c[0]).buffer(r, quad_segs=512) if r else shapely.Polygon(c) for c, r in parts]


def deepest_overlap(env):
    """In m, between any two bodies of any env, walls included."""
    state, radius, wall = env.state, env.task.agents.radius, env.arena / 2
    apart = torch.cdist(state.agent_pos, state.agent_pos, compute_mode="donot_use_mm_for_euclid_dist")
    centres: Vec = Motion.unpack(state.agents).pos[:, None]
    payload = state.payload_bodies()
    depths = [
        2 * radius - (apart + torch.eye(env.num_agents)),
        radius - payload.nearest(centres)[0],
        state.agent_pos.abs() + radius - wall,
        payload.corner.stack().abs() + payload.radius - wall,
    ]
    if env.task.obstacles.total:
        obstacles = state.obstacle_bodies()
        depths += [
            radius - obstacles.nearest(centres)[0],
            payload.radius[:, None] - obstacles.nearest(payload.corner[:, :, None])[0],
            obstacles.radius[:, None] - payload.nearest(obstacles.corner[:, :, None])[0],
        ]
    return max(depth.max().item() for depth in depths)
