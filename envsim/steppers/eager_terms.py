"""Users' terms join the compiled step where they can. Otherwise they run in Python, beside PoPT's own build."""

import dataclasses
import functools
import logging
import warnings

import torch
from torch import Tensor

from envsim.compile.compiled import Compiled, Mode
from envsim.geometry.vec import Vec
from envsim.parts import LastActions
from envsim.physics.drives import actuate
from envsim.state import State
from envsim.step import Outcome, own_readings, score
from envsim.steppers import faults
from envsim.steppers.compiled import Stepper, unflattened
from envsim.terms.observations import Moment
from envsim.terms.own import OwnTerm
from envsim.terms.rewards import REWARDS
from envsim.terms.transition import Transition
from envsim.world import StaticConfig, World

log = logging.getLogger("popt")

_known_to_be_eager: set[OwnTerm] = set()


class EagerTermsStepper(Stepper):
    """Compiled code moves the bodies and casts the rays. The scoring is then done again, with the user's terms."""

    def __init__(self, config: StaticConfig, example: State, compile: Mode) -> None:
        super().__init__(dataclasses.replace(config, own_terms=()), _plain_state(example), compile)
        self.config = config

    def outcome(self, world: World, state: State, actions: Tensor, spare: State) -> tuple[Outcome, Tensor]:
        plain, _ = super().outcome(_plain_world(world), _plain_state(state), actions, _plain_state(spare))
        wanted = Vec(*actions.permute(2, 1, 0))
        after = State(state.tensors | plain.score.state.tensors, state.shapes)
        if "last_actions" in state:
            after = after.replace(last_actions=LastActions(wanted))
        scored = score(Transition(world, state, after, wanted, actuate(world, state, wanted).effort))
        following = scored.state.where(scored.terminated | scored.truncated, spare)
        ends_otherwise = bool(self.config.own("termination"))
        obs = self.observe(world, following) if ends_otherwise else _with_own_readings(world, following, plain.obs)
        outcome = Outcome(scored, following, obs)
        return outcome, faults.is_sound(self.config, state, wanted, outcome)

    def prepare(self, world: World, state: State) -> None:
        super().prepare(_plain_world(world), _plain_state(state))

    def observe(self, world: World, state: State) -> Tensor:
        return _with_own_readings(world, state, super().observe(_plain_world(world), _plain_state(state)))


def stepper_for(world: World, state: State, compile: Mode) -> Stepper:
    config, terms = world.config, world.config.own_terms
    stepper = Stepper(config, state, compile)
    if not terms:
        return stepper
    if all(term.may_compile and term not in _known_to_be_eager for term in terms):
        obstacles = {term: "it gives other values when called again" for term in terms if _varies(term, world, state)}
        arguments = stepper.example_arguments(world, state)
        if not obstacles and (stepper.compiled.is_built(*arguments) if compile else state.agent_pos.is_cpu):
            return stepper
        if not obstacles and stepper.compiled.needs_compiling(*arguments):
            obstacles = {term: cause for term in terms if (cause := _tracing_error(term, stepper, arguments))}
            if not obstacles:
                return stepper
        _known_to_be_eager.update(obstacles)
        for term, cause in obstacles.items() if compile else ():
            log.warning("PoPT cannot compile %s, so your terms run eagerly, which is slower: %s", term, cause)
    return EagerTermsStepper(config, state, compile)


def _varies(term: OwnTerm, world: World, state: State) -> bool:
    """With more envs than agents, so that a term which mixes the two axes up is refused."""
    agents = state.agent_pos.shape[1]
    state = state.select(torch.arange(agents + 1, device=state.agent_pos.device) % state.num_envs)
    idle = state.agents.velocity
    given = Moment(world, state) if term.kind == "observation" else Transition(world, state, state, idle, idle.x)
    with torch.random.fork_rng([]):
        first, second = (term(given, agents, agents + 1).nan_to_num() for _ in range(2))
    return not torch.equal(first, second)


def _tracing_error(term: OwnTerm, stepper: Stepper, arguments: tuple[Tensor, ...]) -> str | None:
    alone = functools.partial(_use_term, dataclasses.replace(stepper.config, own_terms=(term,)), stepper.parts)
    quiet = logging.root.manager.disable
    logging.disable(logging.CRITICAL)  # torch logs the traceback of what it then raises
    try:
        with warnings.catch_warnings(action="ignore"):
            Compiled("term", alone, True, stepper.free_axes).traced(*arguments)
    except Exception as error:
        return str(error).strip().partition("\n")[0][:160]
    finally:
        logging.disable(quiet)
    return None


def _use_term(config: StaticConfig, parts: tuple[str, ...], *arguments: Tensor) -> list[Tensor]:
    world, before, actions, after = unflattened(config, parts, *arguments)
    (term,) = config.own_terms
    if term.kind == "observation":
        return own_readings(world, after)
    return [term(Transition(world, before, after, actions, actions.x), *actions.x.shape)]


def _plain_world(world: World) -> World:
    return world._replace(reward_weights=world.reward_weights[: len(REWARDS)])


def _plain_state(state: State) -> State:
    tensors = {name: rows for name, rows in state.tensors.items() if name != "last_actions"}
    return State(tensors | {"returns": tensors["returns"][:, : len(REWARDS)]}, state.shapes)


def _with_own_readings(world: World, state: State, obs: Tensor) -> Tensor:
    readings = own_readings(world, state)
    return torch.cat([obs, *readings], 1) if readings else obs
