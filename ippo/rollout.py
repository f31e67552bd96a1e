"""Collects experience. Nothing here waits for the device."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compiling import Compiled, Mode
from envsim.draws import Draws
from envsim.env import Env
from ippo.losses import log_prob
from ippo.networks import Actor


class Rollout(NamedTuple):
    inputs: Tensor  # [steps + 1, envs, agents, size]; the last is where the rollout stopped
    actions: Tensor  # [steps, envs, agents, 2], as drawn
    log_probs: Tensor  # [steps, envs, agents]
    rewards: Tensor  # [steps, envs, agents]
    terminated: Tensor  # [steps, envs]
    truncated: Tensor  # [steps, envs]
    timeout_inputs: Tensor  # [windows, envs, agents, size]: the last sight of an episode that timed out
    window: Tensor  # [steps]: which of those belongs to a step
    episodes: Tensor  # [steps, 5, envs]: State.episode after each step, before any reset


def explore(actor: Actor, obs: Tensor, noise: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The network's inputs, the action as drawn, and the action for the env. Matmuls take the dtype of `weights`."""
    inputs, axis = actor.features(obs)
    inputs, names = inputs.to(weights[0].dtype), [name for name, _ in actor.mean.named_parameters()]
    action = torch.func.functional_call(actor.mean, dict(zip(names, weights, strict=True)), (inputs,)) + noise
    return inputs, action, actor.in_world(action, axis)


class Collector:
    def __init__(self, env: Env, actor: Actor, steps: int, draws: Draws, dtype: torch.dtype, compile: Mode) -> None:
        self._env, self._actor, self._steps, self._draws, self._dtype = env, actor, steps, draws, dtype
        self.explore = Compiled(explore, actor, compile, batch="large" if env.num_envs > 512 else "small")

    def example_arguments(self) -> tuple[Tensor, ...]:
        team, new = (self._env.num_envs, self._env.num_agents), self._actor.log_std.detach().new_zeros
        return new(*team, self._env.observation_size), new(*team, 2), *self._weights()

    def _weights(self) -> list[Tensor]:
        return [weights.detach().to(self._dtype, copy=True) for weights in self._actor.mean.parameters()]

    @torch.no_grad()
    def collect(self, obs: Tensor) -> tuple[Rollout, Tensor]:
        """Plays on from `obs`. Returns the steps, and the observations to go on from."""
        env, log_std, weights = self._env, self._actor.log_std, self._weights()
        noise = self._draws.normal(self._steps, *obs.shape[:2], 2) * log_std.exp()
        # An env times out at most once in max_steps steps, so one final observation per such window is all to keep.
        window = torch.arange(self._steps, device=obs.device) // env.task.max_steps
        timeout_obs = [torch.zeros_like(obs)] * math.ceil(self._steps / env.task.max_steps)
        inputs = obs.new_empty(self._steps + 1, *obs.shape[:2], self._actor.features.size, dtype=self._dtype)
        played = []
        for index, own_noise in enumerate(noise):
            inputs[index], action, in_world = self.explore(obs, own_noise, *weights)
            step = env.step(in_world.nan_to_num())  # broken weights are reported by the update
            obs, slot = step.obs, index // env.task.max_steps
            timeout_obs[slot] = torch.where(step.truncated[:, None, None], step.final_obs, timeout_obs[slot])
            played.append((action, step.reward, step.terminated, step.truncated, step.final_state.episode))

        inputs[-1], *timeout_inputs = (self.explore(last, noise[0], *weights)[0] for last in (obs, *timeout_obs))
        actions, rewards, terminated, truncated, episodes = (
            torch.stack(column) for column in zip(*played, strict=True)
        )
        log_probs = log_prob(noise, torch.zeros_like(log_std), log_std)
        endings = terminated, truncated, torch.stack(timeout_inputs), window
        return Rollout(inputs, actions, log_probs, rewards, *endings, episodes), obs
