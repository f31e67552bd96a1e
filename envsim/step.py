"""One step as a pure function from state to state. This is what gets compiled."""

import math
import operator
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.builds import Axes, Compiled, Mode
from envsim.config.limits import substeps
from envsim.config.static import Dials, Rules, pack_dials
from envsim.config.task import Task
from envsim.physics import drives as robots
from envsim.physics import integrator as physics
from envsim.sensors.lidar import ray_directions
from envsim.state import State
from envsim.terms import rewards
from envsim.terms.observations import observation_size, observe

SMALL_BATCH = 16_000  # pairs of agents


class Step(NamedTuple):
    obs: Tensor  # [envs, agents, features]; of the fresh layout where an episode ended
    reward: Tensor  # [envs, agents]
    terminated: Tensor  # [envs]: delivered
    truncated: Tensor  # [envs]: timed out
    final_obs: Tensor  # [envs, agents, features]; before any reset
    final_state: State  # before any reset


class Spare(NamedTuple):
    """What each env becomes if its episode ends."""

    state: State
    obs: Tensor


def step(
    rules: Rules,
    packed_dials: Tensor,
    directions: Tensor,
    substeps: Tensor,
    noise: Tensor,
    actions: Tensor,
    spare_obs: Tensor,
    *rows: Tensor,
) -> tuple[Tensor, ...]:
    """`rows` are a State, then the spare's dealt fields. `Transition` packs the arguments and unpacks the results."""
    fields = len(State._fields)
    dials, before, spare = Dials(*packed_dials), State(*rows[:fields]), rows[fields:]
    after, force, effort = robots.actuate(rules, dials, before, actions)
    agents, payload = physics.move(rules, packed_dials, substeps, after, force)
    after = after._replace(agents=agents, payload=payload)

    terminated = rewards.delivered(rules, dials, after)
    reward, terms = rewards.reward(rules, dials, before, after, terminated, effort)
    after = after._replace(episode=before.episode + torch.stack([dials.tick.expand_as(before.steps), *terms]))
    truncated = (after.steps >= dials.max_steps) & ~terminated
    final_obs = observe(rules, dials, after, directions, noise)

    done = terminated | truncated
    # Envs that go on all read the same spare row, so the rest of that large tensor is never fetched.
    spare_row = torch.arange(done.shape[0], device=done.device) * done
    obs = torch.where(done[:, None, None], spare_obs[spare_row], final_obs)
    dealt = [torch.where(done, new, getattr(after, name)) for name, new in zip(rules.dealt_fields, spare, strict=True)]
    moved = [getattr(after, name) for name in rules.moving_fields]
    return (actions * 0).sum() == 0, obs, reward, terminated, truncated, final_obs, *dealt, *moved


class Transition:
    """`step`, bound to one task. It serves any number of envs; `num_envs` only says what to tune it for."""

    def __init__(self, task: Task, arena: float, num_envs: int, device: torch.device, compile: Mode) -> None:
        self._task, self._arena, self._device = task, arena, device
        self._rules = Rules.of(task)
        self._dealt = operator.attrgetter(*self._rules.dealt_fields)
        self._directions = ray_directions(task.lidar.rays).to(device)
        self._substeps = torch.tensor(substeps(task))
        self._observation_size = observation_size(task) - task.observation.extra
        is_small = num_envs * task.agents.count**2 < SMALL_BATCH
        self.function = Compiled(step, self._rules, compile, _free_axes(self._rules), "small" if is_small else "large")
        self._stopped_dials = pack_dials(task, arena, tick=0).to(device)
        self._friction_scale = math.nan
        self.set_friction_scale(1.0)

    def set_friction_scale(self, scale: float) -> None:
        if scale != self._friction_scale:
            self._dials, self._friction_scale = pack_dials(self._task, self._arena, scale).to(self._device), scale

    def __call__(self, state: State, actions: Tensor, spare: Spare, noise: Tensor) -> tuple[State, Step, Tensor]:
        """The next state, the Step, and whether all actions were finite."""
        settings, dealt = (self._dials, self._directions, self._substeps), self._dealt(spare.state)
        finite, obs, reward, terminated, truncated, final_obs, *rows = self.function(
            *settings, noise, actions, spare.obs, *state, *dealt
        )
        following = state._replace(**dict(zip(self._rules.dealt_fields, rows, strict=False)))
        final = state._replace(**dict(zip(self._rules.moving_fields, rows[len(dealt) :], strict=True)))
        return following, Step(obs, reward.T.contiguous(), terminated, truncated, final_obs, final), finite

    def observe(self, state: State, noise: Tensor) -> Tensor:
        """The final_obs of a step in which no time passes, which saves compiling a second function."""
        team, settings = state.capacity.T.shape, (self._stopped_dials, self._directions, torch.tensor(0))
        idle, unused = state.goal.new_zeros(*team, 2), state.goal.new_empty(*team, self._observation_size)
        return self.function(*settings, noise, idle, unused, *state, *self._dealt(state))[5]


def _free_axes(rules: Rules) -> list[Axes]:
    """For each argument of `step`."""
    # The width of a full-state observation depends on the team, so that takes a build per team size.
    any_team = rules.observation.kind != "full_state"

    def batch(envs: int, agents: int) -> Axes:
        return {envs: "envs", agents: "agents"} if any_team else {envs: "envs"}

    state: dict[str, Axes] = {name: {-1: "envs"} for name in State._fields}
    state |= {name: batch(-1, -2) for name in ("agents", "capacity", "robots", "pending")}
    state["phantoms"] = {-1: "envs", -2: "phantoms"}
    rows = [state[name] for name in (*State._fields, *rules.dealt_fields)]
    return [{}, {}, {}, batch(1, 2), batch(0, 1), batch(0, 1), *rows]
