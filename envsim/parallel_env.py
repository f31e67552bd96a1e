"""One env behind PettingZoo's parallel API. It needs the `pettingzoo` extra."""

import copy
import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

from envsim.config.loading import TaskSource
from envsim.env import make_env
from envsim.episodes import Frame
from envsim.errors import InputError
from envsim.render.drawing import Painter
from envsim.spaces import ANY_NUMBER, observation_space
from envsim.state import State
from envsim.summaries import global_state, progress

PICTURE_WIDTH = 560  # pixels


class PushEnv(ParallelEnv):
    """Takes the arguments of `make_env`, but for `num_envs`. All agents end an episode together.

    Until it is given a seed, here or in `reset`, each episode draws fresh entropy, so its copies differ too.
    """

    metadata: dict[str, Any] = {"name": "popt_v0", "render_modes": ["rgb_array"], "is_parallelizable": True}  # noqa: RUF012

    def __init__(
        self, task: TaskSource = "paper", render_mode: str | None = None, seed: int | None = None, **options: Any
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.render_mode, self._is_seeded = render_mode, seed is not None
        self._env = make_env(task, 1, seed=seed or 0, **{"compile": "cached", **options})
        self.metadata = self.metadata | {"render_fps": 1 / self._env.task.dt}
        self.possible_agents = [f"agent_{index}" for index in range(self._env.num_agents)]
        self.agents: list[str] = []
        self._bounds = observation_space(self._env)
        self.observation_spaces = {name: copy.deepcopy(self._bounds) for name in self.possible_agents}
        self.action_spaces = {name: Box(-1, 1, (2,), np.float32) for name in self.possible_agents}
        self.state_space = Box(*ANY_NUMBER, global_state(self._env.example_state()).shape[1:], np.float32)
        self._frames: list[Frame] = []
        self._state: State | None = None  # unlike the env's, it stays at an episode's end
        self._painter: Painter | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_painter": None}  # its font cannot be pickled, and the frames rebuild it

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        if self._state is None:
            raise InputError("call reset() first")
        return global_state(self._state)[0].cpu().numpy()

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        if seed is not None:
            self._is_seeded = True
        obs = self._env.reset(seed if self._is_seeded else secrets.randbits(63))[0]
        self.agents = list(self.possible_agents)
        self._frames = [Frame(self._env.state, obs, torch.zeros_like(obs[:, :2]))]
        self._painter, self._state = None, self._env.state
        return self._by_agent(obs), self._infos(self._state)

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise InputError("no episode is under way: call reset()")
        if missing := [name for name in self.agents if np.shape(actions.get(name, ())) != (2,)]:
            raise InputError(f"every agent needs an action of 2 numbers, and {missing[0]} has none")
        forces = torch.from_numpy(np.array([actions[name] for name in self.agents], np.float32))
        step, names = self._env.step(forces[None]), self.agents
        if self.render_mode:
            self._frames.append(Frame(step.final_state, step.final_obs[0], forces))
        terminated, timed_out, self._state = bool(step.terminated), bool(step.truncated), step.final_state
        self.agents = [] if terminated or timed_out else names
        rewards = dict(zip(names, step.reward[0].tolist(), strict=True))
        endings = dict.fromkeys(names, terminated), dict.fromkeys(names, timed_out)
        return self._by_agent(step.final_obs[0]), rewards, *endings, self._infos(step.final_state)

    def render(self) -> np.ndarray | None:
        """[height, width, 3], in bytes."""
        if not self._frames:
            raise InputError("call reset() first")
        if not self.render_mode:
            return None
        if self._painter is None:
            self._painter = Painter(self._env.task, self._env.arena, self._frames, "", False, PICTURE_WIDTH)
        return np.array(self._painter.paint(len(self._frames) - 1))

    def _infos(self, state: State) -> dict[str, dict[str, Any]]:
        shared = {name: values.item() for name, values in progress(state).items()}
        return {
            name: shared | {"alive": alive}
            for name, alive in zip(self.possible_agents, state.alive[0].tolist(), strict=True)
        }

    def _by_agent(self, obs: torch.Tensor) -> dict[str, np.ndarray]:
        # A body that a moving obstacle crushes can shoot out at any speed. The reading then saturates.
        readings = obs.cpu().numpy().clip(self._bounds.low, self._bounds.high)
        return dict(zip(self.possible_agents, readings, strict=True))
