"""The batched env as Stable-Baselines3's VecEnv. It needs the `sb3` extra."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from envsim.config.loading import TaskSource
from envsim.env import make_env
from envsim.errors import InputError
from envsim.interop.agent_batch import AgentBatch


class PushVecEnv(VecEnv):
    """Takes the arguments of `make_env`. Its own `num_envs` counts agents, not teams."""

    render_mode = None

    def __init__(self, task: TaskSource = "paper", num_envs: int = 1, seed: int | None = None, **options: Any) -> None:
        self._batch = AgentBatch(make_env(task, num_envs, seed=seed or 0, **options), seed is not None)
        super().__init__(self._batch.size, self._batch.observation_space, self._batch.action_space)

    def reset(self) -> np.ndarray:
        obs = self._batch.reset(self._seeds[0])
        self._reset_seeds()
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        step = self._batch.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row, index in enumerate(step.ended):
            infos[index] = {name: values[row].item() for name, values in step.final_infos.items()}
            infos[index]["terminal_observation"] = step.final_obs[row]
            infos[index]["TimeLimit.truncated"] = bool(step.truncated[index])
        return step.obs, step.reward, step.terminated | step.truncated, infos

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """All sub-environments share one `envsim.Env`."""
        owner = self if hasattr(self, attr_name) else self._batch.env
        return [getattr(owner, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise InputError("an env's settings are fixed when it is made; pass them as `changes`")

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **options: Any) -> list[Any]:
        if indices is not None:
            raise InputError("all sub-environments share one env, so a method is called for all of them")
        return [getattr(self._batch.env, method_name)(*arguments, **options)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
