"""An env's state of format 2, whose tensors had their rows by position, as named parts."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from envsim.config.task import Payload, Task
from envsim.geometry.outlines import Outline
from envsim.rng import RNG
from ippo.io.migrations.task import effort_scale, force_scale

Rows = Mapping[str, Tensor]


def migrated_env(saved: Mapping[str, Any], old: Task) -> dict[str, Any]:
    state, spare, spawner = saved["state"], saved["spare"] and saved["spare"]["state"], saved["spawner"]
    envs = state["goal"].shape[-1]
    rng = RNG(0, f"properties {saved['noise']['generator'].tolist()}")  # takes over from the stream of lidar noise
    key = 2 * rng.index(2**23, envs).float()
    if spare:  # an env that has its spare's key has used that spare
        is_used = (state["goal"] == spare["goal"]).all(0) & (state["capacity"] == spare["capacity"]).all(0)
        spare = _named(spare, old, torch.where(is_used, key, key + 1))
    return {
        "state": _named(state, old, key),
        "spare": spare,
        "steps_to_refill": saved["spare_steps_left"],
        "spawner": {
            "drawn_from": spawner["drawn_from"] | {"properties": rng.state_dict()},
            "left": spawner["left"] * envs,  # it counted whole batches
        },
    }


def _named(state: Rows, old: Task, key: Tensor) -> dict[str, Rows]:
    """Every part. An env takes those that its task has a use for."""
    agents, capacity, phantoms = state["agents"], state["capacity"], state["phantoms"]
    payload, goal = state["payload"][:, None], state["goal"][:, None]
    battery, charge, fails_at, heading = state["robots"]
    steps, delivery, goal_shaping, package_shaping, effort_spent = state["episode"]
    energy, zero = -effort_spent * effort_scale(old), torch.zeros_like(steps)
    return {
        "agents": {"position": agents[:2], "velocity": agents[2:]},
        "agent_properties": {
            "radius": torch.full_like(capacity, old.agents.radius[0]),
            "mass": torch.full_like(capacity, old.agents.mass[0]),
            "capacity": capacity * force_scale(old),
            "lidar_noise": torch.full_like(capacity, old.lidar.noise[0]),
            "lidar_dropout": torch.full_like(capacity, old.lidar.dropout[0]),
        },
        "wheels": {"heading": heading},
        "power": {"battery": battery * effort_scale(old), "charge": charge, "fails_at": fails_at},
        "pending": {"actions": state["pending"].transpose(0, 1)},
        "payloads": {"position": payload[:2], "velocity": payload[2:4], "angle": payload[4], "spin": payload[5]},
        "payload_properties": _payload_properties(state, old),
        "goals": {"position": goal[:2], "heading": goal[2]},
        "obstacles": _obstacles(state),
        "phantoms": {"offset": phantoms[:2], "follows": (phantoms[2] == 1).float()},
        "episode": {"steps": steps, "energy": energy, "at_rest": zero, "success": zero, "key": key},
        "returns": {"sums": torch.stack([delivery, goal_shaping, package_shaping, -energy])},
    }


def _payload_properties(state: Rows, old: Task) -> Rows:
    mass, _inertia, friction_force, _lever, bounding_radius = state["load"]
    shape, size = _shape_and_size(state["payload_shape"][:2], bounding_radius, old.payload)
    properties = {"shape": shape, "size": size, "mass": mass, "friction": friction_force / mass * force_scale(old)}
    return {name: row[None] for name, row in properties.items()}


def _shape_and_size(corners: Tensor, bounding_radius: Tensor, payload: Payload) -> tuple[Tensor, Tensor]:
    """Each env held its own corners, [2, corners, parts, envs]. Finds the outline that they are a scaled copy of."""
    sizes, errors = [], []
    for outline in payload.outlines:
        size = bounding_radius / outline.bounding_radius
        misfit = (_padded_corners(outline, *corners.shape[1:3])[..., None] * size - corners).abs().amax((0, 1, 2))
        sizes.append(size)
        errors.append(misfit + (size - size.clamp(*payload.size_range(outline))).abs())
    shape = torch.stack(errors).argmin(0)
    return shape.float(), torch.stack(sizes).gather(0, shape[None])[0]


def _padded_corners(outline: Outline, corners: int, parts: int) -> Tensor:
    """[2, corners, parts], with the last of each repeated. A disc's lie at its centre."""

    def padded(items: Any, count: int) -> list:
        return [*items, *[items[-1]] * (count - len(items))]

    table = padded([padded(part, corners) for part in outline.parts or [[(0.0, 0.0)]]], parts)
    return torch.tensor(table, dtype=torch.float32).permute(2, 1, 0)


def _obstacles(state: Rows) -> Rows:
    """Each was a polygon with rounded corners: four edges for a box, and edges of no length for a disc."""
    _x, _y, normal_x, normal_y, length, radius = state["obstacle_shapes"]  # each [edges, obstacles, envs]
    paths = state["obstacle_paths"]
    return {
        "anchor": paths[:2],
        "angle": torch.atan2(normal_y[1], normal_x[1]),  # the second edge's normal lies along the first edge
        "half_size": length[:2] / 2,
        "radius": radius[0],
        "sweep": paths[2:4],
        "phase": paths[4],
        "rate": paths[5],
    }
