"""The settings that `init` brings along: its policy's network and sensors, and a pace that suits trained weights."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from envsim.config.layers import Layer, last_setters
from envsim.config.loading import SENSORS
from envsim.config.schema import canonical, flatten, to_plain
from envsim.errors import InputError
from ippo.io.checkpoints import load_policy, shipped_names
from ippo.policy import NetworkPolicy
from ippo.settings import Recipe

# A new critic's first advantages are noise, and a trained actor needs no curriculum.
FINE_TUNING = {
    "ppo.gae_lambda": 0.95,
    "ppo.critic_warmup": 0.1,
    "ppo.entropy_coefficient": 0,
    "aids.friction_ramp": 0,
}
FREE_SETTINGS = "critic", "initial_std"  # of the network; the actor's weights do not depend on them
STD_RANGE = 0.2, 0.5  # wide enough to learn from, and narrow enough to keep delivering
PACE = 0.128  # learning rate x widest layer / spread, which is roughly how far an update moves the actions' density


def with_warm_start(layers: Sequence[Layer], source: str, names_a_task: bool) -> list[Layer]:
    """What it brings wins over presets, and yields to what was asked for."""
    actor = load_policy(source)
    task = {f"task.{path}": value for path, value in flatten(to_plain(actor.task)).items()}
    brought: dict[str, Any] = {
        path: value
        for path, value in task.items()
        if not names_a_task or path.removeprefix("task.").startswith(SENSORS)
    }
    brought |= {f"network.{name}": value for name, value in to_plain(actor.network).items() if name != "critic"}
    std = round(min(max(math.exp(actor.log_std.mean()), STD_RANGE[0]), STD_RANGE[1]), 2)
    brought |= {"network.initial_std": std, "ppo.learning_rate": round(PACE * std / max(actor.network.hidden), 7)}
    brought |= FINE_TUNING | ({"learner": "vdn"} if actor.network.forces else {})
    asked = {path for path, setter in last_setters(layers).items() if layers[setter].is_request}
    first_request = next((index for index, layer in enumerate(layers) if layer.is_request), len(layers))
    unasked = Layer({path: value for path, value in brought.items() if path not in asked}, is_request=False)
    if names_a_task:
        return [*layers, unasked, Layer({"init": _findable(source)})]
    # Below the requests, since one may switch off an alternative or clear a region.
    return [*layers[:first_request], unasked, *layers[first_request:], Layer({"init": _findable(source)})]


def initial_weights(source: str, recipe: Recipe) -> dict[str, Tensor]:
    """Refuses a recipe whose network or task they do not fit."""
    actor = load_policy(source)
    theirs, ours = to_plain(actor.network), to_plain(recipe.network)
    for name in theirs:
        if name not in FREE_SETTINGS and theirs[name] != ours[name]:
            raise InputError(f"init brings its network along: network.{name} is {theirs[name]}, not {ours[name]}")
    NetworkPolicy(actor).check(recipe.task)
    if actor.network.actor == "separate" and recipe.task.agents.count != actor.task.agents.count:
        raise InputError(f"init has a network for each of {actor.task.agents.count} agents, so it trains with as many")
    return actor.state_dict()


def _findable(source: str) -> str:
    """From any folder."""
    is_shipped = canonical(source) in shipped_names() and not Path(source).exists()
    return canonical(source) if is_shipped else os.path.abspath(os.path.expanduser(source))
