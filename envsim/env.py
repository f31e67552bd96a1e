"""The batched env: a thin shell that holds the state between calls of the pure step."""

import copy
import numbers
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from envsim.compile.builds import Mode
from envsim.config.limits import check_memory
from envsim.config.loading import TaskSource, load_task
from envsim.config.task import Task
from envsim.errors import InputError
from envsim.rng import Draws
from envsim.scene.spawning import Spawner
from envsim.state import State
from envsim.step import Spare, Step, Transition
from envsim.terms.extras import NO_EXTRAS, Extras
from envsim.terms.observations import observation_size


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
        extras: Extras = NO_EXTRAS,
    ) -> None:
        if not isinstance(num_envs, numbers.Integral) or num_envs < 1:
            raise InputError(f"num_envs must be a whole number of at least 1, not {num_envs!r}")
        check_memory(task, num_envs)
        extras.check(task)
        _keep_heap_warm()
        self.task: Task = task
        self.num_envs: int = num_envs
        self.num_agents: int = task.agents.count
        self.observation_size: int = observation_size(task)
        self.device: torch.device = usable_device(device)
        self._phantoms: int = phantoms
        self._extras: Extras = extras
        self._seed(seed)
        self.arena: float = self._spawner.regions.arena  # m; random obstacles may have grown it
        self._transition: Transition = Transition(task, self.arena, num_envs, self.device, compile)
        self._state: State | None = None
        self._spare_steps_left: int = 0

    def _seed(self, seed: int) -> None:
        self._spawner: Spawner = Spawner(self.task, self.num_envs, seed, self.device, self._phantoms)
        self._noise_draws = Draws(seed, "lidar noise", self.device)
        shape = 0, self.num_envs, self.num_agents, self.task.lidar.rays
        self._no_noise = torch.empty(shape, dtype=torch.float32, device=self.device)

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
        """Known after the first reset."""
        return self._transition.function.is_compiled

    def set_friction_scale(self, scale: float) -> None:
        """Scales the floor's friction from the next step on, for a curriculum."""
        self._transition.set_friction_scale(scale)

    def reset(self, seed: int | None = None) -> Tensor:
        """Starts every env on a fresh layout, and returns observations [envs, agents, features]."""
        if seed is not None:
            self._seed(seed)
        self._state, self._spare_steps_left = self._spawner.next(), 0
        return self.observe()

    def observe(self) -> Tensor:
        """What the agents see in the present state."""
        return self._extras.observed(self.task, self._transition.observe(self.state, self._noise()), self.state)

    def step(self, actions: Tensor) -> Step:
        """Applies actions [envs, agents, 2]. Values beyond the task's limit are clipped."""
        state, actions = self.state, self._checked(actions)
        if not self._spare_steps_left:
            fresh = self._spawner.next()
            self._spare = Spare(fresh, self._transition.observe(fresh, self._noise()))
            self._spare_steps_left = self._spawner.regions.shortest_episode
        following, step, finite = self._transition(state, actions, self._spare, self._noise())
        try:
            torch._assert_async(finite, "actions must be finite")  # a GPU reports this later, and is not waited for
        except RuntimeError:
            envs = (~actions.isfinite()).flatten(1).any(1).nonzero().flatten().tolist()
            raise InputError(f"actions hold NaN or infinity in envs {envs[:10]}; no env was stepped") from None
        self._state = following
        self._spare_steps_left -= 1
        return self._extras.stepped(self.task, state, step, following)

    def only(self, kept: Tensor) -> "Env":
        """A new env that goes on with the envs where `kept`, [envs], is true."""
        env = copy.copy(self)
        env._state, env._spare_steps_left = self.state.select(kept), 0
        env.num_envs = len(env._state.steps)
        env._seed(self._noise_draws.generator.initial_seed())
        return env

    def state_dict(self) -> dict[str, Any]:
        """Everything that decides what happens next, as tensors and plain values."""
        spare = {"state": self._spare.state._asdict(), "obs": self._spare.obs} if self._spare_steps_left else None
        return {
            "state": self.state._asdict(),
            "spare": spare,
            "spare_steps_left": self._spare_steps_left,
            "spawner": self._spawner.state_dict(),
            "noise": self._noise_draws.state_dict(),
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._state = self._spawner.next()  # for its shapes
        self.state = State(**saved["state"])
        if spare := saved["spare"]:
            self._spare = Spare(self._like_own(State(**spare["state"])), self._like_spare(spare["obs"]))
            self._spare_steps_left = saved["spare_steps_left"]
        self._spawner.load_state_dict(saved["spawner"])
        self._noise_draws.load_state_dict(saved["noise"])

    def _like_spare(self, obs: Tensor) -> Tensor:
        """Stored observations, made safe to hand to compiled code."""
        shape = self.num_envs, self.num_agents, self.observation_size - self.task.observation.extra
        return obs.to(self.device, torch.float32).reshape(shape).contiguous()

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
    extras: Extras = NO_EXTRAS,
) -> Env:
    """An env of a preset, a YAML file, a mapping or a Task, with `changes` such as {"payload.mass": 5}."""
    team = {} if num_agents is None else {"agents.count": num_agents}
    return Env(load_task(task, {**(changes or {}), **team}), num_envs, seed, device, compile, extras=extras)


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


def _keep_heap_warm() -> None:
    """Freeing one large block raises glibc's thresholds for handing memory back to the system.

    Otherwise every step's outputs land on fresh pages, and the page faults cost more than the step.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
