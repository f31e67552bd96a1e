"""Collects experience. Nothing here waits for the device."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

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


@torch.no_grad()
def collect(env: Env, actor: Actor, obs: Tensor, steps: int, draws: Draws, dtype: torch.dtype) -> tuple[Rollout, Tensor]:
    """Plays `steps` steps from `obs`. Returns them, and the observations to go on from."""
    # An env times out at most once in max_steps steps, so one final observation per such window is all to keep.
    max_steps = env.task.max_steps
    timeout_obs = [torch.zeros_like(obs)] * math.ceil(steps / max_steps)
    inputs = torch.empty(steps + 1, *obs.shape[:2], actor.features.size, dtype=dtype, device=obs.device)
    noise = draws.normal(steps, *obs.shape[:2], 2) * actor.log_std.exp()
    played = []
    for index in range(steps):
        inputs[index], axis = actor.features(obs)
        action = actor.mean(inputs[index]) + noise[index]
        step = env.step(actor.in_world(action, axis))
        obs, window = step.obs, index // max_steps
        timeout_obs[window] = torch.where(step.truncated[:, None, None], step.final_obs, timeout_obs[window])
        played.append((action, step.reward, step.terminated, step.truncated, step.final_state.episode))
    inputs[steps] = actor.features(obs)[0]

    actions, rewards, terminated, truncated, episodes = (torch.stack(column) for column in zip(*played, strict=True))
    log_probs = log_prob(noise, torch.zeros_like(actor.log_std), actor.log_std)
    timeout_inputs = actor.features(torch.stack(timeout_obs))[0].to(dtype)
    windows = torch.arange(steps, device=obs.device) // max_steps
    return Rollout(inputs, actions, log_probs, rewards, terminated, truncated, timeout_inputs, windows, episodes), obs
