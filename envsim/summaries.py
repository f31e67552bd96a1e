"""What wrappers for other libraries tell of a state, beside the observations."""

import torch
from torch import Tensor

from envsim.geometry.vec import Vec
from envsim.state import State


def global_state(state: State) -> Tensor:
    """[envs, size] for a central critic. docs/libraries.md lists the fields."""
    team = [*state.agents.position, *state.agents.velocity, state.agent_properties.capacity]
    team += Vec.at_angle(state.wheels.heading) if "wheels" in state else ()
    team += [state.power.charge] if "power" in state else []
    payloads, properties = state.payloads, state.payload_properties
    rows = [torch.stack(team, 1).flatten(0, 1), *payloads.position, *payloads.velocity, *Vec.at_angle(payloads.angle)]
    rows += [payloads.spin, properties.size, properties.mass, *state.goals.position, *Vec.at_angle(state.goals.heading)]
    rows += state.obstacles.position(state.episode.steps) if "obstacles" in state else ()
    return torch.cat(rows).T


def progress(state: State) -> dict[str, Tensor]:
    """Of each env's episode so far, [envs]."""
    return {
        "is_success": state.success,
        "steps": state.steps.int(),
        "energy": state.energy,
        "goal_distance": (state.payload_pos - state.goal_pos).norm(dim=-1),
    }
