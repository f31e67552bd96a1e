"""The batched env: a thin shell that holds the state between calls of the pure step."""

import copy
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from envsim import transition
from envsim.compiling import Axes, Compiled, Mode
from envsim.draws import Draws
from envsim.errors import InputError
from envsim.lidar import ray_directions
from envsim.limits import check_memory, substeps
from envsim.observations import observation_size
from envsim.rules import Rules, pack_dials
from envsim.spawning import Spawner
from envsim.state import State
from envsim.task import Task, TaskSource, load_task

SMALL_BATCH = 16_000  # pairs of agents

_TEAM_ROWS: Axes = {-2: "agents", -1: "envs"}
_STATE_AXES: dict[str, Axes] = dict.fromkeys(State._fields, {-1: "envs"}) | {
    "agents": _TEAM_ROWS,
    "capacity": _TEAM_ROWS,
    "robots": _TEAM_ROWS,
    "pending": _TEAM_ROWS,
    "phantoms": {-2: "phantoms", -1: "envs"},
}
_PER_AGENT: Axes = {0: "envs", 1: "agents"}
_SENSING_AXES: list[Axes] = [{}, {}, {1: "envs", 2: "agents"}]  # dials, ray directions, noise


class Step(NamedTuple):
    obs: Tensor  # [envs, agents, features]; of the fresh layout where an episode ended
    reward: Tensor  # [envs, agents]
    terminated: Tensor  # [envs]: delivered
    truncated: Tensor  # [envs]: timed out
    final_obs: Tensor  # [envs, agents, features]; before any reset
    final_state: State  # before any reset


class Env:
    """Many copies of one task. Finished envs reset themselves. No tensor that it returns is ever overwritten.

    Every env holds a spare layout with its observation, so that a reset is a masked copy and the lidar is cast
    once per step. Spares are dealt anew as often as the shortest possible episode, so none is used twice.
    """

    def __init__(
        self,
        task: Task,
        num_envs: int,
        seed: int = 0,
        device: torch.device | str = "cpu",
        compile: Mode = True,
        phantoms: int = 0,
    ) -> None:
        if isinstance(num_envs, bool) or not isinstance(num_envs, int) or num_envs < 1:
            raise InputError(f"num_envs must be a whole number of at least 1, not {num_envs!r}")
        check_memory(task, num_envs)
        _keep_heap_warm()
        self.task, self.num_envs, self.num_agents = task, num_envs, task.agents.count
        self.device, self.observation_size = usable_device(device), observation_size(task)
        self._phantoms = phantoms
        self._seed(seed)
        self.arena = self._spawner.regions.arena
        self.set_friction_scale(1.0)
        self._substeps = torch.tensor(substeps(task))
        self._directions = ray_directions(task.lidar.rays).to(self.device)
        self._no_noise = torch.empty(0, num_envs, self.num_agents, task.lidar.rays, device=self.device)

        self._rules = rules = Rules.of(task)
        self._dealt = operator.attrgetter(*rules.dealt_fields)
        step_axes = [*_SENSING_AXES, {}, _PER_AGENT, _PER_AGENT, *_STATE_AXES.values()]
        step_axes += [_STATE_AXES[name] for name in rules.dealt_fields]
        if task.observation.kind == "full_state":  # its width depends on the team
            step_axes = _for_one_team(step_axes)
        self._step = Compiled(
            transition.step,
            rules,
            compile,
            step_axes,
            "small" if num_envs * self.num_agents**2 < SMALL_BATCH else "large",
        )
        self._state: State | None = None

    @property
    def state(self) -> State:
        if self._state is None:
            raise InputError("call reset() first")
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state = self._like_own(state)
        self._spare_steps_left = 0  # this state may be nearer to its end than any fresh one

    @property
    def is_compiled(self) -> bool:
        """Known after the first step."""
        return self._step.is_compiled

    def set_friction_scale(self, scale: float) -> None:
        """Scales the floor's friction from the next step on, for a curriculum."""
        self._dials = pack_dials(self.task, self.arena, scale).to(self.device)

    def reset(self, seed: int | None = None) -> Tensor:
        """Starts every env on a fresh layout, and returns observations [envs, agents, features]."""
        if seed is not None:
            self._seed(seed)
        self._state, self._spare_steps_left = self._spawner.next(), 0
        return self.observe()

    def observe(self, state: State | None = None) -> Tensor:
        """What the agents see now, or would see in another state of this env."""
        return self._observe(self.state if state is None else self._like_own(state))

    def step(self, actions: Tensor) -> Step:
        """Applies actions [envs, agents, 2]. Values beyond the task's limit are clipped."""
        state, actions = self.state, self._checked(actions)
        if not self._spare_steps_left:
            self._spare = self._spawner.next()
            self._spare_obs = self._observe(self._spare)
            self._spare_steps_left = self._spawner.regions.shortest_episode
        sensing = self._dials, self._directions, self._noise()
        spare = self._dealt(self._spare)
        finite, obs, reward, terminated, truncated, final_obs, *rows = self._step(
            *sensing, self._substeps, actions, self._spare_obs, *state, *spare
        )
        try:
            torch._assert_async(finite, "actions must be finite")  # a GPU reports this later, and is not waited for
        except RuntimeError:
            envs = (~actions.isfinite()).flatten(1).any(1).nonzero().flatten().tolist()
            raise InputError(f"actions hold NaN or infinity in envs {envs[:10]}; no env was stepped") from None
        self._spare_steps_left -= 1
        self._state = state._replace(**dict(zip(self._rules.dealt_fields, rows, strict=False)))
        final_state = state._replace(**dict(zip(self._rules.moving_fields, rows[len(spare) :], strict=True)))
        return Step(obs, reward.T.contiguous(), terminated, truncated, final_obs, final_state)

    def only(self, kept: Tensor) -> "Env":
        """A new env that goes on with the envs where `kept`, [envs], is true."""
        env = copy.copy(self)
        env._state = self.state.select(kept)
        env.num_envs, env._spare_steps_left = env._state.steps.shape[0], 0
        env._no_noise = self._no_noise[:, kept]
        env._spawner = Spawner(
            self.task, env.num_envs, self._noise_draws.generator.initial_seed(), self.device, self._phantoms
        )
        return env

    def state_dict(self) -> dict[str, Any]:
        """Everything that decides what happens next, as tensors and plain values."""
        spare = {"state": self._spare._asdict(), "obs": self._spare_obs} if self._spare_steps_left else None
        return {
            "state": self.state._asdict(),
            "spare": spare,
            "spare_steps_left": self._spare_steps_left,
            "spawner": self._spawner.state_dict(),
            "noise": self._noise_draws.state_dict(),
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self.reset()
        self.state = State(**saved["state"])
        if saved["spare"]:
            self._spare = self._like_own(State(**saved["spare"]["state"]))
            shape = self.num_envs, self.num_agents, self.observation_size
            self._spare_obs = saved["spare"]["obs"].to(self.device, torch.float32).reshape(shape).contiguous()
            self._spare_steps_left = saved["spare_steps_left"]
        self._spawner.load_state_dict(saved["spawner"])
        self._noise_draws.load_state_dict(saved["noise"])

    def _observe(self, state: State) -> Tensor:
        """The final_obs of a step in which no time passes, which saves compiling a second function."""
        idle = torch.zeros(self.num_envs, self.num_agents, 2, device=self.device)
        unused = torch.empty(self.num_envs, self.num_agents, self.observation_size, device=self.device)
        sensing = self._dials, self._directions, self._noise()
        return self._step(*sensing, torch.tensor(0), idle, unused, *state, *self._dealt(state))[5]

    def _seed(self, seed: int) -> None:
        self._spawner = Spawner(self.task, self.num_envs, seed, self.device, self._phantoms)
        self._noise_draws = Draws(seed, "lidar noise", self.device)

    def _like_own(self, state: State) -> State:
        """Compiled code trusts its arguments, so any state from outside passes through here."""
        for name, new, old in zip(State._fields, state, self.state, strict=True):
            if new.shape != old.shape:
                raise InputError(f"state.{name} must have shape {list(old.shape)}, not {list(new.shape)}")
        return State(*(rows.to(self.device, torch.float32).contiguous() for rows in state))

    def _checked(self, actions: Tensor) -> Tensor:
        actions = torch.as_tensor(actions, dtype=torch.float32, device=self.device)
        if actions.shape != (self.num_envs, self.num_agents, 2):
            expected = [self.num_envs, self.num_agents, 2]
            raise InputError(f"actions must have shape [envs, agents, 2] = {expected}, not {list(actions.shape)}")
        return (actions.detach() if actions.requires_grad else actions).contiguous()

    def _noise(self) -> Tensor:
        if not (self.task.lidar.noise or self.task.lidar.dropout):
            return self._no_noise
        shape = self._no_noise.shape[1:]
        return torch.stack([self._noise_draws.normal(*shape), self._noise_draws.uniform(0, 1, *shape)])


def make_env(
    task: TaskSource = "paper",
    num_envs: int = 1,
    num_agents: int | None = None,
    seed: int = 0,
    device: torch.device | str = "cpu",
    compile: Mode = True,
    changes: Mapping[str, Any] | None = None,
) -> Env:
    """An env of a preset, a YAML file, a mapping or a Task, with `changes` such as {"payload.mass": 5}."""
    team = {} if num_agents is None else {"agents.count": num_agents}
    return Env(load_task(task, {**(changes or {}), **team}), num_envs, seed, device, compile)


def usable_device(name: torch.device | str) -> torch.device:
    try:
        device = torch.device(name.lower() if isinstance(name, str) else name)
    except RuntimeError:
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"unknown device '{name}'. Choose cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device '{name}' is not available: torch sees {torch.cuda.device_count()} CUDA devices")
    return device


def _for_one_team(axes: list[Axes]) -> list[Axes]:
    return [{axis: name for axis, name in free.items() if name != "agents"} for free in axes]


def _keep_heap_warm() -> None:
    """Freeing one large block raises glibc's thresholds for handing memory back to the system.

    Otherwise every step's outputs land on fresh pages, and the page faults cost more than the step.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
