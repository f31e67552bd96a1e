"""What each agent observes: raw sensor data in SI units, [envs, agents, features]."""

import itertools

import torch
from torch import Tensor

from envsim.compile.hints import env_major
from envsim.config.static import Dials, Rules
from envsim.config.task import Task
from envsim.geometry.vec import Vec
from envsim.sensors import lidar
from envsim.sensors.neighbours import BODY_FIELDS, neighbours
from envsim.state import Motion, RigidMotion, Robots, State

MEANINGS = {
    "goal": "x, y in m, from the arena's centre",
    "position": "x, y in m, from the arena's centre",
    "velocity": "x, y in m/s",
    "ranges": "m from the agent's centre; rays are spread evenly, anticlockwise from +x; the lidar's range if no hit",
    "neighbours": "per place: x, y in m from the agent; vx, vy in m/s; radius in m; kind, as for ray_classes",
    "package": "x, y in m from the goal, then from the agent; vx, vy in m/s; if it turns: cos, sin, spin in rad/s",
    "teammates": "per teammate, starting with the next: x, y in m; vx, vy in m/s",
    "ray_classes": ", ".join(f"{index} {name}" for index, name in enumerate(lidar.HIT_CLASSES)),
    "charge": "share of the battery that is left",
    "goal_heading": "cos and sin of the heading times goal.symmetry",
    "extra": "as the user's own function gave them",
}


def _field_names(rules: Rules) -> list[str]:
    kind = rules.observation.kind
    present = {
        "goal": kind != "no_goal",
        "position": True,
        "velocity": True,
        "ranges": rules.observation.has_lidar,
        "neighbours": kind == "neighbours",
        "package": kind in ("package_state", "full_state"),
        "teammates": kind == "full_state",
        "ray_classes": rules.observation.ray_classes,
        "charge": rules.observation.charge,
        "goal_heading": rules.goal_symmetry > 0 and kind != "no_goal",
    }
    return [name for name, is_present in present.items() if is_present]


def observation_layout(task: Task) -> dict[str, slice]:
    """Where each field lies in an observation."""
    widths = {
        "ranges": task.lidar.rays,
        "ray_classes": task.lidar.rays,
        "package": 9 if task.payload.turns else 6,
        "teammates": 4 * (task.agents.count - 1),
        "neighbours": len(BODY_FIELDS) * task.observation.neighbours,
        "charge": 1,
        "extra": task.observation.extra,
    }
    names = _field_names(Rules.of(task)) + ["extra"] * bool(task.observation.extra)
    ends = itertools.accumulate(widths.get(name, 2) for name in names)
    return {name: slice(end - widths.get(name, 2), end) for name, end in zip(names, ends, strict=True)}


def observation_size(task: Task) -> int:
    return max(field.stop for field in observation_layout(task).values())


def observe(rules: Rules, dials: Dials, state: State, directions: Tensor, noise: Tensor) -> Tensor:
    agents, payload = Motion.unpack(state.agents), RigidMotion.unpack(state.payload)
    goal = Vec(state.goal[0], state.goal[1])

    rows = {
        "goal": _xy(goal),
        "position": _xy(agents.pos),
        "velocity": _xy(agents.vel),
        "charge": [Robots(*state.robots).charge],
        "goal_heading": _xy(Vec.at_angle(state.goal[2] * rules.goal_symmetry)),
    }
    tables = {}
    if rules.observation.has_lidar:
        tables["ranges"], tables["ray_classes"] = lidar.scan(rules, dials, state, directions, noise)
    elif rules.observation.kind == "neighbours":
        tables["neighbours"] = neighbours(rules, dials, state)
    else:
        rows["package"] = _xy(payload.pos - goal, payload.pos - agents.pos, payload.vel)
        rows["package"] += [*_xy(Vec.at_angle(payload.angle)), payload.spin] if rules.turns else []
    if rules.observation.kind == "full_state":
        tables["teammates"] = _teammates(state.agents)

    blocks = []
    for are_rows, names in itertools.groupby(_field_names(rules), lambda name: name in rows):
        if are_rows:
            blocks.append(env_major([row.expand_as(agents.pos.x) for name in names for row in rows[name]]))
        else:
            blocks += [tables[name] for name in names]
    return torch.cat(blocks, -1)


def _xy(*vectors: Vec) -> list[Tensor]:
    return [axis for vector in vectors for axis in (vector.x, vector.y)]


def _teammates(agents: Tensor) -> Tensor:
    """x, y, vx, vy of every other agent, starting with the next in the team."""
    count = agents.shape[1]
    index = torch.arange(count, device=agents.device)
    return agents.permute(2, 1, 0)[:, (index[:, None] + index[1:]) % count].flatten(2)
