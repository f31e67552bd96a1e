"""The one loop that collects experience, for every learner. Nothing here waits for a GPU."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from envsim.compile.compiled import Compiled
from envsim.compile.hints import materialise, never
from envsim.env import Step
from envsim.geometry.vec import Vec
from envsim.policy import Policy
from envsim.rng import RNG
from envsim.state import State
from ippo.data.env_groups import EnvGroups
from ippo.data.episodes import Ending, Endings, episode_totals
from ippo.models.actor import Actor
from ippo.models.privileged import privileged_observation, privileged_size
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
    state: State | None  # for a privileged critic


class Exploration(NamedTuple):
    inputs: Tensor
    action: Tensor  # as drawn, in the frame of the inputs
    world_action: Tensor
    axis: Tensor  # [2, envs, agents], of that frame


def explore(actor: Actor, obs: Tensor, memory: Tensor, noise: Tensor, *weights: Tensor) -> Exploration:
    """`obs` is as the simulator lays it out, [agents, size, envs]. Matmuls take the dtype of `weights`."""
    # With the envs as the last axis of the batch, the features are worked out along the memory of `obs`.
    inputs, axis = actor.inputs(obs.mT, memory.transpose(0, 1))
    inputs, axis = materialise(inputs.transpose(0, 1).to(weights[0].dtype)), Vec(axis.x.T, axis.y.T)
    names = [name for name, _ in actor.mean.named_parameters()]
    outputs = torch.func.functional_call(actor.mean, dict(zip(names, weights, strict=True)), (inputs,))
    action = actor.choose(outputs, noise)
    return Exploration(inputs, action, actor.in_world(action, axis), axis.stack())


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
        self._groups, self._actor, self._rng, self._dtype, self._teacher = groups, actor, rng, dtype, teacher
        self._steps, self._privileged_size = recipe.ppo.rollout_steps, privileged_size(recipe)
        self.explore = Compiled("explore", functools.partial(explore, actor), recipe.compile, first_unchanging=3)
        sizes = actor.observation_size, actor.memory_size, actor.input_size + self._privileged_size
        obs, memory, inputs = (torch.zeros(*groups.shape, size, device=groups.device) for size in sizes)
        self._blank, self.blank_inputs = Snapshot(obs, memory, None), inputs.to(dtype)
        self._now: Snapshot | None = None
        self._teachers: Teachers | None = None

    def example_arguments(self) -> tuple[Tensor, ...]:
        return _arguments(self._blank, self._blank.obs[..., :2].contiguous(), self._weights())

    def begin(self) -> Snapshot:
        if self._now is None:
            envs = self._groups.envs
            self._now = self._see([env.reset() for env in envs], self._blank.memory, envs[0].state)
        return self._now

    @torch.no_grad()
    def collect(self, teaching: Teaching = "none") -> Rollout:
        """Plays on from where the last rollout stopped."""
        groups, envs, now, weights = self._groups, self._groups.envs, self.begin(), self._weights()
        noise = self._rng.normal(self._steps, *groups.shape, 2) * self._actor.log_std.exp()
        # An env times out at most once in max_steps steps, so one final input per such window is all to keep.
        shortest = min(env.task.max_steps for env in envs)
        windows = [slice(start, min(start + shortest, self._steps)) for start in range(0, self._steps, shortest)]
        inputs = self.blank_inputs.new_empty(self._steps + 1 + len(windows), *self.blank_inputs.shape)
        size, states, actions, rewards = self._actor.input_size, [], [], []
        endings: list[list[Ending]] = [[] for _ in envs]
        teachers = self._appoint_teachers(teaching)

        for index, own_noise in enumerate(noise):
            inputs[index, ..., :size], action, world_action, axis = self.explore(*_arguments(now, own_noise, weights))
            states.append(now.state)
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

            memory = now.memory
            if memory.numel():
                ended = groups.join_flags([step.terminated | step.truncated for step in steps])
                memory = torch.where(ended[:, None, None], 0.0, inputs[index, ..., : self._actor.memory_size].float())
            now = self._see([step.obs for step in steps], memory, envs[0].state)

        self._now, ends = now, [Endings.of(own) for own in endings]
        at_timeout = [self._at_timeout(ends, inputs, window) or now for window in windows]
        for index, last in enumerate([now, *at_timeout], self._steps):
            inputs[index, ..., :size] = self.explore(*_arguments(last, noise[0], weights))[0]
            states.append(last.state)
        if self._privileged_size:  # for all steps at once, since no action depends on it
            inputs[..., size:] = privileged_observation([state for state in states if state])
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
        self._now = self._see(self._groups.split(obs), memory, envs[0].state)

    def _at_timeout(self, ends: Sequence[Endings], inputs: Tensor, window: slice) -> Snapshot | None:
        """Each env after the step of the window at which it timed out, or else after its first."""
        if never(lambda: torch.cat([own.truncated[window] for own in ends], -1)):
            return None
        steps = [window.start + own.truncated[window].int().argmax(0) for own in ends]
        states = [own.states_at(step, window) for own, step in zip(ends, steps, strict=True)]
        step = self._groups.join_flags(steps)
        memory = inputs[step, torch.arange(len(step), device=step.device), :, : self._actor.memory_size].float()
        obs = [env.observe(state) for env, state in zip(self._groups.envs, states, strict=True)]
        return self._see(obs, memory, states[0])

    def _weights(self) -> list[Tensor]:
        return [weights.detach().to(self._dtype, copy=True).contiguous() for weights in self._actor.mean.parameters()]

    def _see(self, obs: Sequence[Tensor], memory: Tensor, state: State) -> Snapshot:
        """A mix has no privileged critic, so the first group's state is all that it takes."""
        return Snapshot(self._groups.join(obs), memory, state if self._privileged_size else None)

    def _appoint_teachers(self, teaching: Teaching) -> Teachers | None:
        if teaching == "none":
            self._teachers = None
        elif self._teachers is None:
            assert self._teacher is not None
            self._teachers = Teachers(self._teacher, self._groups)
        return self._teachers


def _arguments(now: Snapshot, noise: Tensor, weights: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Of `explore`."""
    return now.obs.permute(1, 2, 0).contiguous(), now.memory.contiguous(), noise, *weights
