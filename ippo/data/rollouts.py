"""The one loop that collects experience, for every learner. Nothing here waits for the device."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from envsim.compile.builds import Compiled
from envsim.geometry.vec import Vec
from envsim.policy import Policy
from envsim.rng import Draws
from envsim.state import State
from ippo.data.env_groups import Squads
from ippo.models.actor import Actor
from ippo.models.privileged import truth, truth_size
from ippo.settings import Recipe

Teaching = Literal["none", "labels", "drives"]
"""Whether a teacher's actions are recorded in place of the actor's, and whether they are also carried out."""


class Rollout(NamedTuple):
    inputs: Tensor  # [steps + 1, envs, agents, size]: the actor's, then any truth; the last is where it stopped
    actions: Tensor  # [steps, envs, agents, 2], in the actor's frame, not yet clipped
    noise: Tensor  # [steps, envs, agents, 2]: what exploration added
    rewards: Tensor  # [steps, envs, agents]
    terminated: Tensor  # [steps, envs]
    truncated: Tensor  # [steps, envs]
    timeout_inputs: Tensor  # [windows, envs, agents, size]: the last sight of an episode that timed out
    window: Tensor  # [steps]: which of those belongs to a step
    episodes: list[Tensor]  # per squad, [6]: how many ended, and the sums of their State.episode

    def following(self, values: Tensor, at_timeout: Tensor) -> Tensor:
        """Given something of `inputs` and of `timeout_inputs`: that of what each step led to, before any reset."""
        truncated = self.truncated.view(*self.truncated.shape, *[1] * (values.dim() - 2))
        return torch.where(truncated, at_timeout[self.window], values[1:])


class Sight(NamedTuple):
    """What the networks are shown at one moment. Each is [envs, agents, size], and the last two are often empty."""

    obs: Tensor
    memory: Tensor
    truth: Tensor


def explore(actor: Actor, obs: Tensor, memory: Tensor, truth: Tensor, noise: Tensor, *weights: Tensor) -> list[Tensor]:
    """Inputs, the action as drawn, the action for the env, and the frame. Matmuls take the dtype of `weights`."""
    inputs, axis = actor.inputs(obs, memory)
    inputs, names = inputs.to(weights[0].dtype), [name for name, _ in actor.mean.named_parameters()]
    outputs = torch.func.functional_call(actor.mean, dict(zip(names, weights, strict=True)), (inputs,))
    action = actor.choose(outputs, noise)
    inputs = torch.cat([inputs, truth.to(inputs.dtype)], -1) if truth.shape[-1] else inputs
    return [inputs, action, actor.in_world(action, axis), axis.stack()]


class Collector:
    def __init__(
        self,
        recipe: Recipe,
        squads: Squads,
        actor: Actor,
        draws: Draws,
        dtype: torch.dtype,
        teacher: Callable[[], Policy] | None,
    ) -> None:
        self._squads, self._actor, self._draws, self._dtype, self._teacher = squads, actor, draws, dtype, teacher
        self._steps = recipe.ppo.rollout_steps
        self.explore = Compiled(explore, actor, recipe.compile, batch="large" if squads.shape[0] > 512 else "small")
        sizes = actor.observation_size, actor.memory_size, truth_size(recipe.task) * (recipe.network.critic == "state")
        self._blank = Sight(*(torch.zeros(*squads.shape, size, device=squads.device) for size in sizes))
        self.blank_inputs = self._blank.obs.new_zeros(*squads.shape, actor.input_size + sizes[2], dtype=dtype)
        self._sight: Sight | None = None
        self._teachers: list[tuple[Policy, Tensor]] = []  # per squad, with its memory

    def example_arguments(self) -> tuple[Tensor, ...]:
        return *self._blank, self._blank.obs[..., :2].contiguous(), *self._weights()

    def begin(self) -> Sight:
        if self._sight is None:
            envs = self._squads.envs
            self._sight = self._see([env.reset() for env in envs], self._blank.memory, [env.state for env in envs])
        return self._sight

    @torch.no_grad()
    def collect(self, teaching: Teaching = "none") -> Rollout:
        """Plays on from where the last rollout stopped."""
        squads, envs, sight, weights = self._squads, self._squads.envs, self.begin(), self._weights()
        noise = self._draws.normal(self._steps, *squads.shape, 2) * self._actor.log_std.exp()
        # An env times out at most once in max_steps steps, so one final sight per such window is all to keep.
        shortest = min(env.task.max_steps for env in envs)
        at_timeout = [self._blank] * math.ceil(self._steps / shortest)
        inputs, played, ends = self.blank_inputs.new_empty(self._steps + 1, *self.blank_inputs.shape), [], []
        self._appoint_teachers(teaching)
        for index, own_noise in enumerate(noise):
            inputs[index], action, in_world, axis = self.explore(*sight, own_noise, *weights)
            if self._teachers:
                taught = self._ask_teachers(sight.obs)
                action = Vec(*taught.unbind(-1)).seen_from(Vec(*axis)).stack(-1)
                in_world = taught if teaching == "drives" else in_world
            own_actions = squads.split(in_world.nan_to_num())  # broken weights are reported by the update
            obs, reward, delivered, timed_out, final_obs, final_states = zip(
                *(env.step(actions) for env, actions in zip(envs, own_actions, strict=True)), strict=True
            )
            terminated, truncated = squads.join_flags(delivered), squads.join_flags(timed_out)
            ended = [a | b for a, b in zip(delivered, timed_out, strict=True)]
            self._teachers = [(t, t.restart(envs[k], ended[k], memory)) for k, (t, memory) in enumerate(self._teachers)]

            memory, slot = inputs[index, ..., : self._actor.memory_size].float(), index // shortest
            at_timeout[slot] = _where(truncated, self._see(final_obs, memory, final_states), at_timeout[slot])
            if memory.numel():
                memory = torch.where((terminated | truncated)[:, None, None], 0.0, memory)
            sight = self._see(obs, memory, [env.state for env in envs])
            played.append((action, squads.join(reward), terminated, truncated))
            ends.append([(flags, state.episode) for flags, state in zip(ended, final_states, strict=True)])

        self._sight = sight
        inputs[-1], *timeout_inputs = (self.explore(*last, noise[0], *weights)[0] for last in (sight, *at_timeout))
        actions, *outcomes = (torch.stack(column) for column in zip(*played, strict=True))
        window = torch.arange(self._steps, device=squads.device) // shortest
        episodes = [_totals(squad) for squad in zip(*ends, strict=True)]
        return Rollout(inputs, actions, noise, *outcomes, torch.stack(timeout_inputs), window, episodes)  # type: ignore

    def _weights(self) -> list[Tensor]:
        return [weights.detach().to(self._dtype, copy=True).contiguous() for weights in self._actor.mean.parameters()]

    def _see(self, obs: Sequence[Tensor], memory: Tensor, states: Sequence[State]) -> Sight:
        true = truth(states[0]) if self._blank.truth.numel() else self._blank.truth
        return Sight(self._squads.join(obs), memory.contiguous(), true)

    def _appoint_teachers(self, teaching: Teaching) -> None:
        if teaching == "none":
            self._teachers = []
        elif not self._teachers:
            assert self._teacher is not None
            teachers = [self._teacher() for _ in self._squads.envs]
            self._teachers = [(t, t.start(env)) for t, env in zip(teachers, self._squads.envs, strict=True)]

    def _ask_teachers(self, obs: Tensor) -> Tensor:
        asked = zip(self._teachers, self._squads.envs, self._squads.split(obs), strict=True)
        answers = [teacher.act(teacher.given(own, env.state), memory) for (teacher, memory), env, own in asked]
        self._teachers = [(teacher, answer[1]) for (teacher, _), answer in zip(self._teachers, answers, strict=True)]
        return self._squads.join([actions for actions, _ in answers])

    def state_dict(self) -> dict[str, Any]:
        obs, memory, _ = self.begin()
        return {"envs": [env.state_dict() for env in self._squads.envs], "obs": obs, "memory": memory}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        envs, blank = self._squads.envs, self._blank
        for env, state in zip(envs, saved["envs"], strict=True):
            env.load_state_dict(state)
        # Copies, since compiled code trusts the shapes of its arguments.
        obs, memory = blank.obs.clone().copy_(saved["obs"]), blank.memory.clone().copy_(saved["memory"])
        self._sight = self._see(self._squads.split(obs), memory, [env.state for env in envs])


def _where(chosen: Tensor, new: Sight, old: Sight) -> Sight:
    return Sight(*(torch.where(chosen[:, None, None], a, b) if a.numel() else b for a, b in zip(new, old, strict=True)))


def _totals(steps: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    ended, episodes = (torch.stack(column) for column in zip(*steps, strict=True))
    return torch.cat([ended.sum()[None], (episodes * ended[:, None]).sum((0, 2))])
