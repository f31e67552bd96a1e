"""For libraries of single agents: every agent of every team is a sub-environment, so one policy serves all."""

import secrets
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from envsim.env import Env
from envsim.errors import InputError
from envsim.spaces import observation_space
from envsim.summaries import progress


class AgentSteps(NamedTuple):
    """By sub-environment: the first team's agents, then the second's, and so on."""

    obs: np.ndarray  # of the fresh layout where an episode ended
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray  # indices
    final_obs: np.ndarray  # of those that ended, as is the next
    final_infos: dict[str, np.ndarray]


class AgentBatch:
    def __init__(self, env: Env, is_seeded: bool) -> None:
        self.env, self._is_seeded, self.size = env, is_seeded, env.num_envs * env.num_agents
        self.observation_space, self.action_space = observation_space(env), Box(-1, 1, (2,), np.float32)

    def reset(self, seed: int | None) -> np.ndarray:
        """Until it is given a seed, each reset draws fresh entropy."""
        self._is_seeded |= seed is not None
        return self._readings(self.env.reset(seed if self._is_seeded else secrets.randbits(63)))

    def step(self, actions: Any) -> AgentSteps:
        if np.shape(actions) != (self.size, 2):
            raise InputError(
                f"actions must have shape [envs x agents, 2] = {[self.size, 2]}, not {[*np.shape(actions)]}"
            )
        step = self.env.step(torch.tensor(np.asarray(actions), dtype=torch.float32).view(-1, self.env.num_agents, 2))
        terminated, truncated = self._per_agent(step.terminated), self._per_agent(step.truncated)
        obs, ended = self._readings(step.obs), np.flatnonzero(terminated | truncated)
        final_obs, infos = obs[:0], {}
        if len(ended):
            final_obs = self._readings(step.final_obs[step.terminated | step.truncated])
            infos = {name: self._per_agent(values)[ended] for name, values in progress(step.final_state).items()}
        return AgentSteps(obs, step.reward.flatten().cpu().numpy(), terminated, truncated, ended, final_obs, infos)

    def _per_agent(self, values: Tensor) -> np.ndarray:
        return values.cpu().numpy().repeat(self.env.num_agents)

    def _readings(self, obs: Tensor) -> np.ndarray:
        space = self.observation_space
        return obs.flatten(0, 1).cpu().numpy().clip(space.low, space.high, order="C")
