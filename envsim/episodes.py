"""Plays a policy through whole episodes. Evaluation, GIFs and team sizing all come through here."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.compiled import Mode
from envsim.compile.hints import never
from envsim.config.task import Task
from envsim.env import Env, Step
from envsim.physics.collisions import count_collisions as collisions_in
from envsim.policy import Policy
from envsim.rng import derive_seed
from envsim.state import State
from envsim.terms.extras import NO_EXTRAS, Extras

CHECK_EVERY = 8  # steps between looks at which envs are still playing
BATCH_ENVS, BATCH_PAIRS = 1024, 2_600_000  # the most envs, and pairs of agents, that play at once
WORTH_COMPILING = 2e7  # ray tests per step at which eager episodes take as long as the compiler does
WORTH_COMPILING_ROUTES = 100_000  # the same in steps, for the long episodes of maps and twist drives


class Frame(NamedTuple):
    """One moment of one env."""

    state: State
    obs: Tensor  # [agents, features]
    actions: Tensor  # [agents, 2], that led here


class Episodes(NamedTuple):
    """One episode from each env."""

    delivered: Tensor  # [envs]
    steps: Tensor  # [envs]
    energy: Tensor  # [envs]
    reward_sums: Tensor  # [envs, terms], before their weights
    collisions: Tensor  # [envs]; 0 unless they were counted


@torch.no_grad()
def play(env: Env, policy: Policy, count_collisions: bool = False, seed: int | None = None) -> Episodes:
    """Resets the env, and plays only the first episode of each, to its end, so short ones count no more than long."""
    policy.check(env.task)
    obs, hits = env.reset(seed), torch.zeros(env.num_envs, device=env.device)
    ends = State({name: env.state.tensor(name).clone() for name in ("episode", "returns")}, env.state.shapes)
    for move in _moves(env, policy, obs):
        some_ended = not never(lambda: move.step.terminated | move.step.truncated)  # noqa: B023
        for name, rows in ends.tensors.items() if some_ended else ():
            rows[..., move.ids] = torch.where(move.playing, move.step.final_state.tensor(name), rows[..., move.ids])
        if count_collisions:
            hits[move.ids] += torch.where(move.playing, collisions_in(env.world, move.before, move.actions), 0.0)
    return Episodes(*(column.cpu() for column in (ends.success, ends.steps, ends.energy, ends.reward_sums, hits)))


def is_worth_compiling(task: Task, episodes: int) -> bool:
    if task.has_routes and episodes * task.max_steps > WORTH_COMPILING_ROUTES:
        return True
    return episodes * task.agents.count * (task.agents.count + 8) * task.lidar.rays > WORTH_COMPILING


def play_many(
    task: Task,
    policy: Policy,
    episodes: int,
    seed: int,
    device: str = "cpu",
    compile: bool = True,
    extras: Extras = NO_EXTRAS,
    count_collisions: bool = False,
    simulator: type[Env] = Env,
) -> Episodes:
    """Any number of episodes, on layouts from a stream that training does not use."""
    agents = task.agents.count
    mode: Mode = False
    if compile:
        mode = "any" if is_worth_compiling(task, episodes) else "cached"
    size = max(1, min(BATCH_ENVS, BATCH_PAIRS // agents**2))
    batches = []
    for start in range(0, episodes, size):
        layouts = min(size, episodes - start), derive_seed(seed, f"evaluation {start}")
        batches.append(play(simulator(task, *layouts, device, mode, extras=extras), policy, count_collisions))
    return Episodes(*(torch.cat(column) for column in zip(*batches, strict=True)))


@torch.no_grad()
def record(env: Env, policy: Policy) -> list[Frame]:
    """Every moment of the first episode of an env with a batch of one."""
    policy.check(env.task)
    obs = env.reset()
    frames = [Frame(env.state, obs[0], torch.zeros_like(obs[0, :, :2]))]
    for move in _moves(env, policy, obs):
        frames.append(Frame(move.step.final_state, move.step.final_obs[0], move.actions[0]))
        if move.step.terminated | move.step.truncated:
            break
    return frames


class _Move(NamedTuple):
    ids: Tensor  # of the envs that are still in the batch
    playing: Tensor  # which of them are in their first episode
    before: State
    actions: Tensor
    step: Step


def _moves(env: Env, policy: Policy, obs: Tensor) -> Iterator[_Move]:
    memory, ids = policy.start(env), torch.arange(env.num_envs, device=env.device)
    playing = torch.ones_like(ids, dtype=torch.bool)
    for index in range(env.task.max_steps):
        # Finished envs leave, so that a few stragglers do not cost a whole batch.
        if index % CHECK_EVERY == 0 and playing.sum() <= 0.75 * env.num_envs:
            if not playing.any():
                return
            env = env.branch(playing)
            obs, memory, ids, playing = (rows[playing] for rows in (obs, memory, ids, playing))
        before = env.state
        actions, memory = policy.act(policy.given(obs, before, env), memory)
        step = env.step(actions)
        yield _Move(ids, playing, before, actions, step)
        obs, playing = step.obs, playing & ~(step.terminated | step.truncated)
