"""The one loop that collects experience, for every learner. Nothing here waits for a GPU."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import never
from envsim.env import Step
from envsim.geometry.vec import Vec
from envsim.policy import Policy
from envsim.rng import RNG
from envsim.state import State
from ippo.data.env_groups import EnvGroups
from ippo.data.episodes import Ending, Endings, episode_totals
from ippo.data.exploring import Explorer
from ippo.models.actor import Actor
from ippo.models.privileged import privileged_observation, privileged_size, state_size
from ippo.models.tracking import SIGHTING, Gaze, sighting
from ippo.settings import Recipe

Teaching = Literal["none", "labels", "drives"]
"""Whether a teacher's actions are recorded in place of the actor's, and whether they are also carried out."""


class Rollout(NamedTuple):
    inputs: Tensor  # [steps + 1, envs, agents, size]: the actor's, then any privileged; the last is where it stopped
    actions: Tensor  # [steps, envs, agents, 2], in the actor's frame, not yet clipped
    noise: Tensor  # [steps, envs, agents, 2]: what exploration added
    rewards: Tensor  # [steps, envs, agents]
    terminated: Tensor  # [steps, envs]
    truncated: Tensor  # [steps, envs]
    timeout_inputs: Tensor  # [windows, envs, agents, size]: the last of an episode that timed out
    window: Tensor  # [steps]: which of those belongs to a step
    episodes: Tensor  # [env groups, totals]: see `episode_totals`

    def following(self, values: Tensor, at_timeout: Tensor) -> Tensor:
        """Given something of `inputs` and of `timeout_inputs`: that of what each step led to, before any reset."""
        truncated = self.truncated.view(*self.truncated.shape, *[1] * (values.dim() - 2))
        return torch.where(truncated, at_timeout[self.window], values[1:])


class Snapshot(NamedTuple):
    """What the networks are shown at one step."""

    obs: Tensor  # [envs, agents, size]
    memory: Tensor  # the same, and often empty
    states: Sequence[State]  # of each env group, for what is privileged


class Teachers:
    """One for each env group, with its memory."""

    def __init__(self, make: Callable[[], Policy], groups: EnvGroups) -> None:
        self._groups, self._policies = groups, [make() for _ in groups.envs]
        self._memories = [policy.start(env) for policy, env in zip(self._policies, groups.envs, strict=True)]

    def act(self, obs: Tensor) -> Tensor:
        actions = []
        for index, (policy, env, own) in enumerate(
            zip(self._policies, self._groups.envs, self._groups.split(obs), strict=True)
        ):
            action, self._memories[index] = policy.act(policy.given(own, env.state, env), self._memories[index])
            actions.append(action)
        return self._groups.join(actions)

    def restart(self, steps: Sequence[Step]) -> None:
        for index, (policy, env, step) in enumerate(zip(self._policies, self._groups.envs, steps, strict=True)):
            self._memories[index] = policy.restart(env, step.terminated | step.truncated, self._memories[index])


class Collector:
    def __init__(
        self,
        recipe: Recipe,
        groups: EnvGroups,
        actor: Actor,
        rng: RNG,
        dtype: torch.dtype,
        teacher: Callable[[], Policy] | None,
    ) -> None:
        self._groups, self._actor, self._rng, self._teacher = groups, actor, rng, teacher
        self._steps, self._state_size = recipe.ppo.rollout_steps, state_size(recipe)
        plan = groups.envs[0].floor_plan if recipe.task.has_twist_drive else None
        self.explorer = Explorer(actor, plan, dtype, recipe.compile)
        sizes = actor.observation_size, actor.memory_size, actor.input_size + privileged_size(recipe)
        obs, memory, inputs = (torch.zeros(*groups.shape, size, device=groups.device) for size in sizes)
        self._blank, self.blank_inputs = Snapshot(obs, memory, ()), inputs.to(dtype)
        self._now: Snapshot | None = None
        self._teachers: Teachers | None = None

    def example_arguments(self) -> tuple[Tensor, ...]:
        obs, memory, _ = self._blank
        return self.explorer.arguments(obs, memory, obs[..., :2].contiguous(), self.explorer.weights())

    def begin(self) -> Snapshot:
        if self._now is None:
            self._now = self._see([env.reset() for env in self._groups.envs], self._blank.memory)
        return self._now

    @torch.no_grad()
    def collect(self, teaching: Teaching = "none") -> Rollout:
        """Plays on from where the last rollout stopped."""
        groups, envs, now, weights = self._groups, self._groups.envs, self.begin(), self.explorer.weights()
        noise = self._rng.normal(self._steps, *groups.shape, 2) * self._actor.log_std.exp()
        # An env times out at most once in max_steps steps, so one final input per such window is all to keep.
        shortest = min(env.task.max_steps for env in envs)
        windows = [slice(start, min(start + shortest, self._steps)) for start in range(0, self._steps, shortest)]
        inputs = self.blank_inputs.new_empty(self._steps + 1 + len(windows), *self.blank_inputs.shape)
        size, states, gazes, memories, actions, rewards = self._actor.input_size, [], [], [], [], []
        endings: list[list[Ending]] = [[] for _ in envs]
        teachers = self._appoint_teachers(teaching)

        for index, own_noise in enumerate(noise):
            explored = self.explorer.explore(now.obs, now.memory, own_noise, weights)
            inputs[index, ..., :size], action, world_action, axis, memory, gaze = explored
            states.append(now.states)
            gazes.append(gaze)
            if teachers:
                taught = teachers.act(now.obs)
                action = Vec(*taught.unbind(-1)).inverse_rotate(Vec(*axis)).stack(-1)
                world_action = taught if teaching == "drives" else world_action
            own_actions = groups.split(world_action.nan_to_num())  # broken weights are reported by the update
            steps = [env.step(own) for env, own in zip(envs, own_actions, strict=True)]
            if teachers:
                teachers.restart(steps)

            actions.append(action)
            rewards.append(groups.join([step.reward for step in steps]))
            for own, step in zip(endings, steps, strict=True):
                own.append(Ending(step.terminated, step.truncated, step.final_state))

            if memory is not None:
                memories.append(memory)
                ended = groups.join_flags([step.terminated | step.truncated for step in steps])
                memory = torch.where(ended[:, None, None], 0.0, memory)
            now = self._see([step.obs for step in steps], now.memory if memory is None else memory)

        self._now, ends = now, [Endings.of(own) for own in endings]
        at_timeout = [self._at_timeout(ends, memories, window) or now for window in windows]
        for index, last in enumerate([now, *at_timeout], self._steps):
            inputs[index, ..., :size], *_, gaze = self.explorer.explore(last.obs, last.memory, noise[0], weights)
            states.append(last.states)
            gazes.append(gaze)
        self._fill_privileged(inputs[..., size:], states, [gaze for gaze in gazes if gaze is not None])
        return Rollout(
            inputs=inputs[: self._steps + 1],
            actions=torch.stack(actions),
            noise=noise,
            rewards=torch.stack(rewards),
            terminated=groups.join_flags([own.terminated for own in ends]),
            truncated=groups.join_flags([own.truncated for own in ends]),
            timeout_inputs=inputs[self._steps + 1 :],
            window=torch.arange(self._steps, device=groups.device) // shortest,
            episodes=torch.stack([episode_totals(own) for own in ends]),
        )

    def state_dict(self) -> dict[str, Any]:
        obs, memory, _ = self.begin()
        return {"envs": [env.state_dict() for env in self._groups.envs], "obs": obs, "memory": memory}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        envs, blank = self._groups.envs, self._blank
        for env, state in zip(envs, saved["envs"], strict=True):
            env.load_state_dict(state)
        # Copies, since compiled code trusts the shapes of its arguments.
        obs, memory = blank.obs.clone().copy_(saved["obs"]), blank.memory.clone().copy_(saved["memory"])
        self._now = self._see(self._groups.split(obs), memory)

    def _fill_privileged(self, columns: Tensor, states: Sequence[Sequence[State]], gazes: list[Tensor]) -> None:
        """For all steps at once, since no action depends on them."""
        if gazes:
            by_group = (torch.stack([state.payload_pos for state in own], 1) for own in zip(*states, strict=True))
            payloads = self._groups.join_flags([places.permute(2, 1, 0) for places in by_group])  # [2, steps, envs]
            columns[..., :SIGHTING] = sighting(Gaze.from_rows(torch.stack(gazes, 1)), Vec(*payloads[..., None]))
        if self._state_size:  # then there is no mix
            columns[..., -self._state_size :] = privileged_observation([own[0] for own in states])

    def _at_timeout(self, ends: Sequence[Endings], memories: list[Tensor], window: slice) -> Snapshot | None:
        """Each env after the step of the window at which it timed out, or else after its first."""
        if never(lambda: torch.cat([own.truncated[window] for own in ends], -1)):
            return None
        steps = [window.start + own.truncated[window].int().argmax(0) for own in ends]
        states = [own.states_at(step, window) for own, step in zip(ends, steps, strict=True)]
        step = self._groups.join_flags(steps)
        memory = (
            torch.stack(memories)[step, torch.arange(len(step), device=step.device)] if memories else self._blank.memory
        )
        obs = [env.observe(state) for env, state in zip(self._groups.envs, states, strict=True)]
        return Snapshot(self._groups.join_observations(obs), memory, states)

    def _see(self, obs: Sequence[Tensor], memory: Tensor) -> Snapshot:
        is_privileged = self.blank_inputs.shape[-1] > self._actor.input_size
        states = [env.state for env in self._groups.envs] if is_privileged else []
        return Snapshot(self._groups.join_observations(obs), memory, states)

    def _appoint_teachers(self, teaching: Teaching) -> Teachers | None:
        if teaching == "none":
            self._teachers = None
        elif self._teachers is None:
            assert self._teacher is not None
            self._teachers = Teachers(self._teacher, self._groups)
        return self._teachers
