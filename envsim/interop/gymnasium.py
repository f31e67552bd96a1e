"""The batched env as Gymnasium's VectorEnv. It needs the `pettingzoo` or the `sb3` extra."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envsim.config.loading import TaskSource
from envsim.env import make_env
from envsim.errors import InputError
from envsim.interop.agent_batch import AgentBatch


class PushVectorEnv(VectorEnv):
    """Takes the arguments of `make_env`. Its own `num_envs` counts agents, not teams."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}  # noqa: RUF012

    def __init__(self, task: TaskSource = "paper", num_envs: int = 1, seed: int | None = None, **options: Any) -> None:
        self._batch = AgentBatch(make_env(task, num_envs, seed=seed or 0, **options), seed is not None)
        self.num_envs = self._batch.size
        self.single_observation_space = self._batch.observation_space
        self.single_action_space = self._batch.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        if options:
            raise InputError(f"reset takes no options, and was given {[*options]}")
        super().reset(seed=seed)
        return self._batch.reset(seed), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        step = self._batch.step(actions)
        infos: dict[str, Any] = {}
        for row, index in enumerate(step.ended):
            final_info = {name: values[row] for name, values in step.final_infos.items()}
            infos = self._add_info(infos, {"final_obs": step.final_obs[row], "final_info": final_info}, index)
        return step.obs, step.reward, step.terminated, step.truncated, infos
