"""One step, as pure functions from state to state. Each works alone, on a batch of any size; `step` joins them."""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import materialise
from envsim.geometry.vec import Vec
from envsim.parts import LastActions, Returns
from envsim.physics.drives import actuate
from envsim.physics.integrator import integrate
from envsim.sensors import localisation, scan_rate
from envsim.state import State
from envsim.terms.observations import Moment, read
from envsim.terms.rewards import REWARDS
from envsim.terms.terminations import TERMINATIONS, time_at_rest
from envsim.terms.transition import Transition
from envsim.world import World

CHANGING_PARTS = (
    *("agents", "wheels", "motors", "power", "pending", "pose_errors", "scanned_agents", "scanned_scene"),
    *("last_actions", "payloads", "episode", "returns"),
)
"""Of a State. The others last for an episode."""


class Score(NamedTuple):
    state: State  # with the step counted and its rewards tallied
    reward: Tensor  # [agents, envs]
    terminated: Tensor  # [envs]
    truncated: Tensor  # [envs]


class Outcome(NamedTuple):
    score: Score
    state: State  # after any reset
    obs: Tensor  # of that state


def advance(
    world: World, state: State, actions: Vec, integrate: Callable[[World, State, Vec], State] = integrate
) -> Transition:
    """The physics of one step under actions [agents, envs]."""
    driven = actuate(world, state, actions)
    after = integrate(world, driven.state, driven.command)
    episode = state.episode._replace(steps=state.episode.steps + 1, energy=state.episode.energy + driven.effort.sum(0))
    after = after.replace(episode=episode)
    if "last_actions" in state:
        after = after.replace(last_actions=LastActions(actions))
    if "pose_errors" in state:
        after = localisation.drift(after, world.params.dt)
    if "scanned_scene" in state:
        after = scan_rate.with_scan_where(after, scan_rate.is_due(after, world.params.dt))
    return Transition(world, state, after, actions, driven.effort)


def score(step: Transition) -> Score:
    """Endings first, since a reward may depend on them."""
    if step.world.config.goal_has_heading:
        step = _with_episode(step, at_rest=time_at_rest(step))
    config, team = step.world.config, step.effort.shape
    built_in = [term for name, term in TERMINATIONS.items() if name != "delivered" or config.ends_on_delivery]
    endings = [(term.function(step), term.is_success) for term in built_in]
    endings += [(term(step, *team), term.is_success) for term in config.own("termination")]
    terminated = _any([ended for ended, _ in endings], step)
    step = _with_episode(step, success=_any([ended for ended, is_success in endings if is_success], step).float())

    terms = [term.function(step) for term in REWARDS.values()] + [term(step, *team) for term in config.own("reward")]
    weighted = [weight * term for weight, term in zip(step.world.reward_weights, terms, strict=True)]
    means = torch.stack([term.mean(0) if term.dim() > 1 else term for term in terms])
    state = step.after.replace(returns=Returns(step.before.returns.sums + means))
    truncated = (state.episode.steps >= step.world.params.max_steps) & ~terminated
    return Score(state, functools.reduce(operator.add, weighted).expand_as(step.effort), terminated, truncated)


def observe(world: World, state: State) -> Tensor:
    """[agents, features, envs]."""
    return read(world, state, world.config.observations, own_readings(world, state))


def step(world: World, state: State, actions: Vec, spare: State) -> Outcome:
    """An env whose episode ends becomes its `spare`. The reset comes before the scan, so rays are cast only once."""
    scored = score(advance(world, state, actions))
    ended = materialise((scored.terminated | scored.truncated).float())  # compiled code reads booleans slowly
    following = scored.state.where(ended > 0, spare)
    return Outcome(scored, following, observe(world, following))


def own_readings(world: World, state: State) -> list[Tensor]:
    """[agents, width, envs] for each of the user's observation terms."""
    now, team = Moment(world, state), state.tensor("agents").shape[1:]
    return [term(now, *team) for term in world.config.own("observation")]


def _any(flags: list[Tensor], step: Transition) -> Tensor:
    return functools.reduce(operator.or_, flags) if flags else step.after.episode.steps < 0


def _with_episode(step: Transition, **fields: Tensor) -> Transition:
    return step._replace(after=step.after.replace(episode=step.after.episode._replace(**fields)))
