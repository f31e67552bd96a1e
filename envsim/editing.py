"""State that is set by hand: writing it, checking it, and fitting the solver to it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from envsim.config.layers import displacing, refuse, unmet
from envsim.config.needs import DISPLACES, NEEDS
from envsim.config.schema import changed
from envsim.config.task import Arena, Task
from envsim.errors import InputError, suggest
from envsim.geometry.bodies import gaps_between_discs
from envsim.geometry.floor_plan import Walls
from envsim.geometry.vec import Vec
from envsim.state import FIELDS, State
from envsim.terms.observations import built_in_widths
from envsim.world import StaticConfig

PLACES = "agent_pos", "payload_pos", "goal_pos"

Envs = Tensor | list[int] | list[bool] | slice | int | None
"""Some envs of a batch: indices, a mask [envs], or None for all."""


def indices(envs: Envs, num_envs: int, device: torch.device) -> Tensor:
    every = torch.arange(num_envs)
    try:
        chosen = (
            every if envs is None else every[envs if isinstance(envs, slice | list) else torch.as_tensor(envs).cpu()]
        )
    except IndexError, TypeError, RuntimeError:
        raise InputError(f"envs must be indices below {num_envs}, or a mask of that length") from None
    return chosen.flatten().to(device)


def with_fields(state: State, envs: Tensor, fields: Mapping[str, Any]) -> State:
    """A copy. Each value is broadcast to its field's shape, for the chosen envs."""
    state = state.select(slice(None))
    for name, value in fields.items():
        if name not in FIELDS:
            raise InputError(f"a state has no field '{name}'. {suggest(name, FIELDS)}")
        view = getattr(state, name)
        try:
            view[envs] = torch.as_tensor(value, dtype=view.dtype, device=view.device).detach()
        except RuntimeError, TypeError, ValueError:
            raise InputError(f"{name} must be numbers that broadcast to {[len(envs), *view.shape[1:]]}") from None
    return state


def fit(task: Task, state: State) -> tuple[Task, StaticConfig]:
    """The task with its ranges widened to hold the state, so that the solver takes enough substeps and omits nothing.

    Refuses a state that could not take effect.
    """
    check_values(task, state)
    agents, payload, outlines = task.agents, task.payload, task.payload.outlines
    sizes, masses = (
        [end for each in outlines for end in ends(each)] for ends in (payload.size_range, payload.mass_range)
    )
    held = {
        "agents.radius": (state.agent_radius, agents.radius),
        "agents.mass": (state.agent_mass, agents.mass),
        "agents.capacity": (state.agent_capacity, agents.capacities or agents.capacity),
        "lidar.noise": (state.lidar_noise, task.lidar.noise),
        "lidar.dropout": (state.lidar_dropout, task.lidar.dropout),
        "payload.size": (state.payload_size, sizes),
        "payload.mass": (state.payload_mass, masses),
        "payload.friction": (state.payload_friction, payload.friction),
    }
    if "drive_properties" in state:
        held |= {
            "agents.top_speed": (state.agent_top_speed, agents.top_speed),
            "agents.turn_rate": (state.agent_turn_rate.rad2deg(), agents.turn_rate),
            "agents.acceleration": (state.agent_acceleration, agents.acceleration),
        }
    if "scanners" in state:
        held["lidar.min_range"] = state.lidar_min_range, task.lidar.min_range
        held["lidar.mount"] = state.lidar_mount, task.lidar.mount
    changes: dict[str, Any] = {}
    for setting, (values, ends) in held.items():
        low, high = values.min().item(), values.max().item()
        if low < min(ends) - 1e-5 * abs(min(ends)) or high > max(ends) + 1e-5 * abs(max(ends)):
            changes[setting] = [min(low, *ends), max(high, *ends)]
    if changes:
        task = changed(task, displacing(changes, DISPLACES))
        refuse({setting: need for setting, need in unmet(NEEDS, task).items() if setting in changes})
    config = StaticConfig.of(task, tuple(built_in_widths(task)))
    if config.obstacles_far_apart and not _far_apart(state):
        config = dataclasses.replace(config, obstacles_far_apart=False)
    return task, config


def check_on_floor(state: State, floor: Arena | Walls) -> None:
    """A wall would fire a body back from beyond it, and a goal there could not be reached."""
    for name in PLACES:
        place = getattr(state, name)
        if isinstance(floor, Walls):
            if (floor.plan.clearance(Vec(*place.unbind(-1))) < 0).any():
                raise InputError(f"{name} lies in a wall of the map, or in unknown space")
        elif (place.abs() > place.new_tensor(floor) / 2).any():
            raise InputError(f"{name} lies outside the arena, which is {floor.width:g} x {floor.depth:g} m about 0, 0")


def has_stale_routes(state: State) -> bool:
    """After edits in place, which leave no trace of what they changed. Bodies are placed before the first step."""
    if "route" not in state:
        return False
    return bool(((state.route.points[-1] - state.goals.position[0]).length() > 0).any() or not state.steps.any())


def check_values(task: Task, state: State) -> None:
    for name, rows in state.tensors.items():
        if not rows.isfinite().all():
            raise InputError(f"the state's {name} hold NaN or infinity")
    shape, count = state.payload_shape, len(task.payload.shape)
    if ((shape != shape.round()) | (shape < 0) | (shape >= count)).any():
        raise InputError(f"payload_shape is an index in the task's payload.shape, so a whole number below {count}")
    if ((state.steps != state.steps.round()) | (state.steps < 0)).any():
        raise InputError("steps must be a whole number of at least 0")
    if "power" in state and ((state.agent_charge < 0) | (state.agent_charge > 1)).any():
        raise InputError("agent_charge is a share of the battery, from 0 to 1")
    if "drive_properties" in state and (state.agent_track <= 0).any():
        raise InputError("agent_track must be greater than 0")
    if not task.payload.turns and state.payload_spin.any():
        raise InputError("payload_spin needs a payload that turns: set payload.turns")
    if task.goal.heading is None and state.goal_heading.any():
        raise InputError("goal_heading needs a task with a goal.heading")


def _far_apart(state: State) -> bool:
    obstacles = state.obstacles
    extent = obstacles.bounding_radius + obstacles.sweep.length()
    return bool((gaps_between_discs(obstacles.anchor, extent) >= 2.2 * state.payload_radii.bounding).all())
