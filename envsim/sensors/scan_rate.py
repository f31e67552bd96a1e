"""A lidar that is slower than the step. The state keeps the poses at its last scan, and rays are cast among those."""

import torch
from torch import Tensor

from envsim.compile.torch_internals import tree_map
from envsim.geometry.vec import Vec
from envsim.parts import ScannedAgents, ScannedScene, Wheels
from envsim.state import State


def is_due(state: State, dt: Tensor) -> Tensor:
    """[envs]: a scan was finished in the step that led here."""
    per_step, steps = state.scanned_scene.rate[0] * dt, state.episode.steps
    return (steps * per_step + 1e-3).floor() > ((steps - 1) * per_step + 1e-3).floor()


def with_scan(state: State, rate: Tensor) -> State:
    """With a scan taken now. `rate` is [payloads, envs]."""
    zero = torch.zeros_like(state.agents.position.x)
    heading = state.wheels.heading if "wheels" in state else zero
    errors = state.pose_errors[:2] if "pose_errors" in state else (Vec(zero, zero), zero)
    scene = ScannedScene(state.payloads.position, state.payloads.angle, state.episode.steps[None], rate)
    return state.replace(scanned_agents=ScannedAgents(state.agents.position, heading, *errors), scanned_scene=scene)


def with_scan_where(state: State, chosen: Tensor) -> State:
    fresh = with_scan(state, state.scanned_scene.rate)
    new, old = ({name: getattr(each, name) for name in ("scanned_agents", "scanned_scene")} for each in (fresh, state))
    return state.replace(**tree_map(lambda now, before: torch.where(chosen, now, before), new, old))


def at_last_scan(state: State) -> State:
    if "scanned_scene" not in state:
        return state
    agents, scene = state.scanned_agents, state.scanned_scene
    then = state.replace(
        agents=state.agents._replace(position=agents.position),
        payloads=state.payloads._replace(position=scene.position, angle=scene.angle),
        episode=state.episode._replace(steps=scene.steps[0]),
    )
    if "wheels" in state:
        then = then.replace(wheels=Wheels(agents.heading))
    if "pose_errors" in state:
        errors = state.pose_errors._replace(position=agents.position_error, heading=agents.heading_error)
        then = then.replace(pose_errors=errors)
    return then
