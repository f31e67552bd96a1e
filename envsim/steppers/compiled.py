"""`step.step` as one compiled call, which takes and gives flat lists of tensors."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from envsim.compile.compiled import Axes, Compiled, Mode
from envsim.compile.late_checks import LateCheck
from envsim.errors import InputError
from envsim.geometry.floor_plan import WALLS_AXES, Walls
from envsim.geometry.library import ShapeLibrary
from envsim.geometry.vec import Vec
from envsim.state import PARTS, State
from envsim.step import CHANGING_PARTS, Outcome, Score, step
from envsim.steppers import faults
from envsim.world import StaticConfig, World

SMALL_BATCH = 6_000  # pairs of discs. Below this, handing data between cores costs about what a second one saves
WORLD_TENSORS, SHAPE_TENSORS = len(World._fields) - 2, len(ShapeLibrary._fields)


class Stepper:
    """For one static config. It serves any number of envs; `example` says only what to tune it for."""

    def __init__(self, config: StaticConfig, example: State, compile: Mode) -> None:
        self.config, self.parts = config, tuple(example.tensors)
        self._changing = tuple(name for name in self.parts if name in CHANGING_PARTS)
        agents, envs = example.agents.position.x.shape
        function = functools.partial(_flat_step, config, self.parts, self._changing)
        is_small = envs * agents * (agents + len(example.phantoms.follows)) < SMALL_BATCH
        self.free_axes = self._free_axes()
        self.compiled = Compiled("step", function, compile, self.free_axes, is_small, 1 + 2 * len(self.parts))
        device = example.agent_pos.device
        self._late_check = LateCheck(device) if device.type == "cuda" else None

    def __call__(self, world: World, state: State, actions: Tensor, spare: State) -> Outcome:
        """Raises one of `faults`. A GPU reports those later, and is not waited for."""
        outcome, is_sound = self.outcome(world, state, actions, spare)
        if self._late_check:
            if self._late_check.has_failed(is_sound):
                suspects = " or ".join(["the actions", *(str(term) for term in self.config.own_terms)])
                raise InputError(f"{suspects} of a recent step held NaN or infinity; call reset()")
        elif not is_sound:
            raise faults.fault_of(self.config, actions, outcome)
        return outcome

    def outcome(self, world: World, state: State, actions: Tensor, spare: State) -> tuple[Outcome, Tensor]:
        """And whether it is sound."""
        is_sound, obs, reward, terminated, truncated, *rows = self.compiled(*_arguments(world, state, actions, spare))
        following = State(dict(zip(self.parts, rows, strict=False)), state.shapes)
        final = State(state.tensors | dict(zip(self._changing, rows[len(self.parts) :], strict=True)), state.shapes)
        return Outcome(Score(final, reward, terminated, truncated), following, obs), is_sound

    def prepare(self, world: World, state: State) -> None:
        self.compiled.prepare(*self.example_arguments(world, state))

    def example_arguments(self, world: World, state: State) -> tuple[Tensor, ...]:
        return _arguments(world, state, _idle(state), state)

    def observe(self, world: World, state: State) -> Tensor:
        """Saves a second build: it steps, with no substeps, into a reset whose spare is this very state."""
        expired = state.replace(episode=state.episode._replace(steps=state.episode.steps + torch.inf))
        still = world._replace(substeps=torch.zeros_like(world.substeps))
        return self.compiled(*_arguments(still, expired, _idle(state), state))[1]

    def _free_axes(self) -> list[Axes]:
        # The width of a full-state observation depends on the team, so that takes a build per team size.
        fixed = "agents" if "teammates" in self.config.observations else None
        each, walls = [PARTS[name].free_axes for name in self.parts], WALLS_AXES if self.config.has_map else ()
        every = [{0: "envs", 1: "agents"}, *each, *each, *[{}] * WORLD_TENSORS, *walls, *[{}] * SHAPE_TENSORS]
        return [{axis: name for axis, name in axes.items() if name != fixed} for axes in every]


def _idle(state: State) -> Tensor:
    return state.agent_pos.new_zeros(state.agent_pos.shape)


def _arguments(world: World, state: State, actions: Tensor, spare: State) -> tuple[Tensor, ...]:
    walls = world.walls.tensors if world.walls else ()
    return actions, *state.tensors.values(), *spare.tensors.values(), *world[1:-1], *walls, *state.shapes


def unflattened(
    config: StaticConfig, parts: Sequence[str], actions: Tensor, *tensors: Tensor
) -> tuple[World, State, Vec, State]:
    """The arguments of `step`."""
    given = iter(tensors)
    state_parts, spare_parts = ({name: next(given) for name in parts} for _ in range(2))
    rows = [next(given) for _ in range(WORLD_TENSORS)]
    walls = Walls.from_tensors(*(next(given) for _ in WALLS_AXES)) if config.has_map else None
    shapes = ShapeLibrary(*(next(given) for _ in range(SHAPE_TENSORS)))
    wanted = Vec(*actions.permute(2, 1, 0)).materialise()
    return World._make([config, *rows, walls]), State(state_parts, shapes), wanted, State(spare_parts, shapes)


def _flat_step(config: StaticConfig, parts: Sequence[str], changing: Sequence[str], *tensors: Tensor) -> list[Tensor]:
    world, state, actions, spare = unflattened(config, parts, *tensors)
    scored, following, obs = outcome = step(world, state, actions, spare)
    is_sound = faults.is_sound(config, state, actions, outcome)
    rows = [*following.tensors.values(), *(scored.state.tensors[name] for name in changing)]
    return [is_sound, obs, scored.reward, scored.terminated, scored.truncated, *rows]
