"""The batched env: a thin shell that holds the state between calls of the pure step."""

import copy
import dataclasses
import functools
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from envsim import editing
from envsim.compile.compiled import Mode
from envsim.compile.hints import at_least
from envsim.compile.torch_internals import in_place_edits
from envsim.config.limits import check_memory, step_bytes
from envsim.config.loading import TaskSource, load_task
from envsim.config.task import Arena, Task
from envsim.devices import usable_device
from envsim.editing import Envs
from envsim.errors import InputError
from envsim.geometry.floor_plan import FloorPlan, Walls
from envsim.maps.grid import Grid
from envsim.scene.disturbances import UNDISTURBED, Disturbances
from envsim.scene.spawning import Spawner
from envsim.scene.walls import plan_of, walls_of
from envsim.sensors.scan_rate import with_scan
from envsim.state import State
from envsim.steppers.compiled import Stepper
from envsim.steppers.differentiable import DifferentiableStepper
from envsim.steppers.eager_terms import stepper_for
from envsim.steppers.faults import SpareUsedTwiceError
from envsim.terms.extras import NO_EXTRAS, Extras
from envsim.terms.observations import built_in_widths, observation_layout, observation_size
from envsim.terms.own import own_terms
from envsim.world import StaticConfig, World


@dataclass
class Step:
    obs: Tensor  # [envs, agents, features]; of the fresh layout where an episode ended
    reward: Tensor  # [envs, agents]
    terminated: Tensor  # [envs]
    truncated: Tensor  # [envs]: timed out
    final_state: State  # before any reset
    _observe: Callable[[State], Tensor] = field(repr=False)

    @property
    def success(self) -> Tensor:
        """[envs]: delivered."""
        return self.final_state.success

    @functools.cached_property
    def final_obs(self) -> Tensor:
        """`obs` before any reset. The rays of the episodes that ended are cast only when this is asked for."""
        ended = at_least(self.terminated | self.truncated)
        obs = self.obs.clone()
        return obs.index_copy_(0, ended, self._observe(self.final_state.select(ended))) if len(ended) else obs


class Env:
    """Many copies of one task. Finished envs reset themselves. No tensor that it returns is ever overwritten.

    Every env holds a spare layout, so that a reset is a masked copy. The spares that were used are replaced as often
    as the shortest possible delivery, and also whenever a user's termination would otherwise use one twice.
    """

    def __init__(
        self,
        task: Task,
        num_envs: int,
        seed: int = 0,
        device: torch.device | str = "cpu",
        compile: Mode = True,
        disturbances: Disturbances = UNDISTURBED,
        extras: Extras = NO_EXTRAS,
        differentiable: bool = False,
    ) -> None:
        if not isinstance(num_envs, numbers.Integral) or num_envs < 1:
            raise InputError(f"num_envs must be a whole number of at least 1, not {num_envs!r}")
        self.task: Task = task
        self.num_envs: int = num_envs
        self.num_agents: int = task.agents.count
        self.observation_size: int = observation_size(task)
        self.device: torch.device = usable_device(device)
        self.compile_mode: Mode = False if differentiable else compile
        self.differentiable: bool = differentiable
        self._disturbances: Disturbances = disturbances
        self._check_memory(eager=not self.compile_mode)
        own = *own_terms(task), *extras.terms(task)
        # In the order of `State.reward_sums`.
        self.reward_weights: dict[str, float] = task.reward.weights | {
            t.name: t.weight for t in own if t.kind == "reward"
        }
        _keep_heap_warm()
        self._spawner: Spawner = Spawner(task, num_envs, seed, self.device, disturbances, len(self.reward_weights))
        self.arena: Arena = self._spawner.layouts.arena  # random obstacles may have grown it
        self._walls: Walls | None = walls_of(self.grid, task.lidar.range, self.device) if task.map else None
        self._friction_scale: float = 1.0
        self._stepper: Stepper | None = None
        self._state: State | None = None
        self._spare: State | None = None
        self._steps_to_refill: int = 0
        self._edits: int | None = None  # to the state, in place, that are known. None until it is handed out
        config = dataclasses.replace(StaticConfig.of(task, tuple(built_in_widths(task))), own_terms=own)
        self._as_made: tuple[Task, StaticConfig] = task, config
        self._specialise(*self._as_made)

    def __getstate__(self) -> dict[str, Any]:
        """A copy's tensors count their edits afresh."""
        self._adopt_edits()
        return vars(self) | {"_edits": None}

    @property
    def state(self) -> State:
        state = self._current()
        if self._edits is None:
            self._edits = in_place_edits(state.tensors.values())
        return state

    @state.setter
    def state(self, state: State) -> None:
        if state.tensors.keys() != self.state.tensors.keys() or not all(
            torch.equal(theirs.cpu(), ours.cpu()) for theirs, ours in zip(state.shapes, self.state.shapes, strict=True)
        ):
            raise InputError("that state is of another task, with other parts or other payload shapes")
        self._adopt(self.state.from_dict(state.to_dict()))

    @property
    def is_compiled(self) -> bool:
        """Known after the first reset."""
        return self._stepper is not None and self._stepper.compiled.is_compiled

    @property
    def grid(self) -> Grid:
        """The task's map, or its arena as one."""
        return self._spawner.layouts.grid

    @property
    def floor_plan(self) -> FloorPlan:
        return self._walls.plan if self._walls else plan_of(self.grid, self.device)

    def example_state(self) -> State:
        """Of one env. Those to come stay as they would have been."""
        return self._spawner.fork().take(1)

    def set_friction_scale(self, scale: float) -> None:
        """Scales the floor's friction from the next step on, for a curriculum."""
        if scale != self._friction_scale:
            self._friction_scale = scale
            self._specialise(self._solved_task, self.world.config)

    def reset(self, seed: int | None = None, envs: Envs = None) -> Tensor:
        """Starts the chosen envs, or all, on fresh layouts. Returns all observations, [envs, agents, features]."""
        chosen = None if envs is None else editing.indices(envs, self.num_envs, self.device).unique()
        if seed is not None:
            self._spawner.seed(seed)
        if chosen is None:
            self._state, self._spare, self._edits = self._spawner.take(self.num_envs), None, None
            if (self._solved_task, self.world.config) != self._as_made:  # a state set by hand has widened them
                self._specialise(*self._as_made)
        elif len(chosen):
            self._adopt(self.state.scatter(chosen, self._spawner.take(len(chosen))))
        return self.observe()

    def set_state(self, envs: Envs = None, **fields: Any) -> Tensor:
        """Sets fields of the chosen envs, or of all, until their episodes end. Returns every env's observations."""
        chosen = editing.indices(envs, self.num_envs, self.device)
        state = editing.with_fields(self.state, chosen, fields)
        self._adopt(self._after_edits(state, chosen, replans=bool(fields.keys() & editing.PLACES)))
        return self.observe()

    def branch(self, envs: Envs) -> Env:
        """A new env whose batch is copies of the chosen envs, which may repeat. This one is left as it is."""
        chosen = editing.indices(envs, self.num_envs, self.device)
        if not len(chosen):
            raise InputError("a branch needs at least one env")
        self._ready()
        env = copy.copy(self)
        env.num_envs, env._spawner = len(chosen), self._spawner.fork()
        env._check_memory(eager=not self.is_compiled)
        env._state, env._spare = self.state.select(chosen), self._spare and self._spare.select(chosen)
        return env

    def observe(self, state: State | None = None) -> Tensor:
        """What the agents see in the present state, or in any number of envs' states that this env has been in."""
        if state is not None and _layout(state) != _layout(self._current()):
            raise InputError("that state is of another task, team or device")
        return _observe(self._ready(), self.world, state or self.state)

    def step(self, actions: Tensor) -> Step:
        """Applies actions [envs, agents, 2]. Values beyond the task's limit are clipped."""
        stepper, actions = self._ready(), self._checked(actions)
        before, spare = self._current(), self._spare if self._spare and self._steps_to_refill else self._refill()
        try:
            scored, after, obs = stepper(self.world, before, actions, spare)
        except SpareUsedTwiceError:
            scored, after, obs = stepper(self.world, before, actions, self._refill())
        self._state, self._edits, self._steps_to_refill = after, None, self._steps_to_refill - 1
        return Step(
            obs.permute(2, 0, 1),
            scored.reward.t(),
            scored.terminated,
            scored.truncated,
            scored.state,
            functools.partial(_observe, stepper, self.world),
        )

    def detach(self) -> None:
        """Cuts a differentiable env's state off from the steps so far, as truncated backpropagation needs."""
        self._state = State({name: rows.detach() for name, rows in self._current().tensors.items()}, self.state.shapes)
        self._edits = None

    def state_dict(self) -> dict[str, Any]:
        """Everything that decides what happens next, as tensors and plain values."""
        return {
            "state": self.state.to_dict(),
            "spare": self._spare and self._spare.to_dict(),
            "steps_to_refill": self._steps_to_refill,
            "spawner": self._spawner.state_dict(),
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        example = self._spawner.take(self.num_envs)
        self._spare = None
        self._adopt(example.from_dict(self._with_every_tally(saved["state"])))
        self._spare = saved["spare"] and example.from_dict(self._with_every_tally(saved["spare"]))
        self._steps_to_refill = saved["steps_to_refill"]
        self._spawner.load_state_dict(saved["spawner"])

    def _with_every_tally(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Some stored runs have none for the reward of `Extras`."""
        sums = saved["returns"]["sums"]
        missing = sums.new_zeros(max(0, len(self.reward_weights) - len(sums)), sums.shape[1])
        return {**saved, "returns": {"sums": torch.cat([sums, missing])}}

    def _current(self) -> State:
        if self._state is None:
            raise InputError("call reset() first")
        return self._state

    def _adopt(self, state: State) -> None:
        """Takes on a state from outside the step."""
        task, config = editing.fit(self._solved_task, state)
        self._specialise(task, dataclasses.replace(config, own_terms=self.world.config.own_terms))
        self._state, self._spare, self._edits = state, None, in_place_edits(state.tensors.values())

    def _specialise(self, task: Task, config: StaticConfig) -> None:
        self.world: World = World.of(task, config, self.arena, self.device, self._friction_scale, self._walls)
        if self._disturbances.has_lidar_errors:
            self.world = self.world._replace(noisy_lidar=torch.ones_like(self.world.noisy_lidar))
        self._solved_task = task
        if self._stepper and self._stepper.config != config:
            self._stepper = None

    def _adopt_edits(self) -> None:
        """A user may have written to the state's tensors."""
        if self._edits is not None and in_place_edits(self.state.tensors.values()) != self._edits:
            state, every = self.state, editing.indices(None, self.num_envs, self.device)
            self._adopt(self._after_edits(state, every, replans=editing.has_stale_routes(state)))

    def _after_edits(self, state: State, envs: Tensor, replans: bool) -> State:
        """With a new scan in those envs, and new routes if it `replans`."""
        editing.check_values(self._solved_task, state)
        editing.check_on_floor(state, self._walls or self.arena)
        if replans and "route" in state and len(envs):
            state = state.scatter(envs, self._spawner.layouts.replanned(state.select(envs)))
        if "scanned_scene" in state:
            state = state.scatter(envs, with_scan(state, state.scanned_scene.rate).select(envs))
        return state

    def _ready(self) -> Stepper:
        self._adopt_edits()
        if self._stepper is None:
            stepper = self._make_stepper()
            stepper.prepare(self.world, self.state)
            self._check_memory(eager=not stepper.compiled.is_compiled)
            self._stepper = stepper
        return self._stepper

    def _make_stepper(self) -> Stepper:
        if self.differentiable:
            return DifferentiableStepper(self.world.config, self.state, observation_layout(self.task).get("ranges"))
        return stepper_for(self.world, self.state, self.compile_mode)

    def _refill(self) -> State:
        if self._spare is None:
            self._spare = self._spawner.take(self.num_envs)
        elif len(used := at_least(self.state.episode.key == self._spare.episode.key)):
            self._spare = self._spare.scatter(used, self._spawner.take(len(used)))
        cannot_step_again = self.task.termination.own and self.device.type == "cuda"  # it hears of a fault too late
        self._steps_to_refill = 1 if cannot_step_again else self._spawner.layouts.shortest_episode
        return self._spare

    def _checked(self, actions: Tensor) -> Tensor:
        """Compiled code trusts its arguments."""
        if not (isinstance(actions, Tensor) and actions.dtype is torch.float32 and actions.device == self.device):
            actions = torch.as_tensor(actions, dtype=torch.float32, device=self.device)
        if actions.shape != (self.num_envs, self.num_agents, 2):
            expected = [self.num_envs, self.num_agents, 2]
            raise InputError(f"actions must have shape [envs, agents, 2] = {expected}, not {list(actions.shape)}")
        return (actions.detach() if actions.requires_grad and not self.differentiable else actions).contiguous()

    def _check_memory(self, eager: bool) -> None:
        needed = step_bytes(self.task, self.num_envs, self._disturbances.phantoms, eager)
        check_memory(needed, f"{self.num_envs:,} envs of {self.num_agents} agents", "Use fewer envs.")


def make_env(
    task: TaskSource = "paper",
    num_envs: int = 1,
    num_agents: int | None = None,
    seed: int = 0,
    device: torch.device | str = "cpu",
    compile: Mode = True,
    changes: Mapping[str, Any] | None = None,
    extras: Extras = NO_EXTRAS,
    differentiable: bool = False,
) -> Env:
    """An env of a preset, a YAML file, a mapping or a Task, with `changes` such as {"payload.mass": 5}."""
    team = {} if num_agents is None else {"agents.count": num_agents}
    chosen = load_task(task, {**(changes or {}), **team})
    return Env(chosen, num_envs, seed, device, compile, extras=extras, differentiable=differentiable)


def _observe(stepper: Stepper, world: World, state: State) -> Tensor:
    return stepper.observe(world, state).permute(2, 0, 1)


def _layout(state: State) -> list[tuple]:
    """All that compiled code takes on trust."""
    parts = [(name, rows.shape[:-1], rows.device) for name, rows in state.tensors.items()]
    return [*parts, *(table.shape for table in state.shapes)]


def _keep_heap_warm() -> None:
    """Freeing one large block raises glibc's thresholds for handing memory back to the system.

    Otherwise every step's outputs land on fresh pages, and the page faults cost more than the step.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
