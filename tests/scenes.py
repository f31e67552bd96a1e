"""Hand-placed scenes, and the same bodies as shapely sees them."""

import functools
import math

import shapely
import torch
from shapely import affinity

from envsim import load_task, make_env
from envsim.geometry.bodies import per_part

# As far into the corner as the payload fits, and too small to be met by chance.
FAR_GOAL = {"goal.x": [1, 1.3], "goal.y": [1, 1.3], "goal.radius": 0.001, "goal.delivered_when": "centred"}

EVERYTHING = {
    "arena": [4, 3],
    "agents": {"drive": "differential", "delay": 1, "battery": [10, 40], "failure_share": 0.2},
    "agents.radius": [0.02, 0.03],
    "agents.mass": [1, 2],
    "payload": {"shape": ["square", "rectangle", "triangle", "L", "T", "U", "disc"], "mass": [2, 4]},
    "goal.heading": [0, 90],
    "obstacles": {"count": 2, "moving": 1},
    "lidar": {"noise": [0, 0.01], "dropout": 0.05, "sees_walls": True},
    "observation": {"ray_classes": True, "charge": True},
}

# The tests that compile keep to these, so that they share four builds of the step.
BUILDS = {
    "paper": load_task("paper"),
    "floor": load_task("floor"),
    "everything": load_task("floor", EVERYTHING),
    "neighbours": load_task("paper", {"observation.kind": "neighbours"}),
}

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


@functools.cache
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
    env.set_state(agent_pos=agents, agent_vel=velocities or 0, payload_pos=payload, payload_angle=angle)
    return env


def drive(env, action, steps):
    """Holds one action, or one per agent, and returns the last Step."""
    actions = torch.tensor(action, dtype=torch.float32).expand(env.num_envs, env.num_agents, 2)
    return [env.step(actions) for _ in range(steps)][-1]


def chase(env):
    """Actions that ram the payload."""
    return (env.state.payload_pos[:, None] - env.state.agent_pos) * 100


def started(task="paper", envs=4, agents=3, seed=0, changes=None):
    """An eager env that has been reset."""
    env = make_env(task, envs, agents, seed, compile=False, changes=changes)
    env.reset()
    return env


def anywhere(width, depth):
    """Changes that let every body start all over an arena."""
    region = {"x": [-width / 2, width / 2], "y": [-depth / 2, depth / 2]}
    return {"arena": [width, depth]} | {
        f"{body}.{axis}": ends for body in ("agents", "payload", "goal") for axis, ends in region.items()
    }


def same_states(ours, theirs, atol=0.0):
    return all(torch.allclose(rows, theirs.tensor(name), rtol=0, atol=atol) for name, rows in ours.tensors.items())


def payload_in(env, index):
    state = env.state
    name, scale = env.task.payload.shape[int(state.payload_shape[index])].name, state.payload_size[index].item() / 0.3
    shape = affinity.scale(
        outline({known.lower(): known for known in SHAPES}[name or "square"]), scale, scale, origin=(0, 0)
    )
    return posed(shape, state.payload_pos[index].tolist(), state.payload_angle[index].item())


def obstacles_in(env, index):
    """At the start of an episode."""
    if not env.task.obstacles.total:
        return []
    obstacles, shapes = env.state.obstacles, []
    columns = *obstacles.position(0), *obstacles.half_size, obstacles.radius, obstacles.angle
    for x, y, right, top, radius, angle in torch.stack(columns, -1)[:, index].tolist():
        shape = shapely.Point(0, 0).buffer(radius, quad_segs=512) if radius else shapely.box(-right, -top, right, top)
        shapes.append(posed(shape, (x, y), angle))
    return shapes


def deepest_overlap(env):
    """In m, between any two bodies of any env, walls included."""
    state, wall = env.state, torch.tensor(env.arena) / 2
    apart = torch.cdist(state.agent_pos, state.agent_pos, compute_mode="donot_use_mm_for_euclid_dist")
    centres, radius = state.agents.position, per_part(state.agent_properties.radius)
    payload = state.payload_bodies()
    depths = [
        state.agent_radius[:, None] + state.agent_radius[..., None] - (apart + 10 * torch.eye(env.num_agents)),
        radius - payload.nearest(centres)[0],
        state.agent_pos.abs() + state.agent_radius[..., None] - wall,
        payload.corners().stack(-1).abs() + payload.shape.radius[..., None] - wall,
    ]
    if env.task.obstacles.total:
        obstacles = state.obstacle_bodies()
        depths += [
            radius - obstacles.nearest(centres)[0],
            per_part(payload.shape.radius) - obstacles.nearest(payload.corners())[0],
            per_part(obstacles.shape.radius) - payload.nearest(obstacles.corners())[0],
        ]
    return max(depth.max().item() for depth in depths)
