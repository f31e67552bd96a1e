"""The batched env as a TorchRL env, with the keys of its multi-agent envs. It needs the `torchrl` extra."""

from typing import Any

import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor
from torchrl.data import Bounded, Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from envsim.config.loading import TaskSource
from envsim.env import Step, make_env
from envsim.state import State
from envsim.summaries import global_state, progress

GROUP = "agents"
FLAGS = "done", "terminated", "truncated"


class TorchRLEnv(EnvBase):
    """Takes the arguments of `make_env`. `with_state` adds the key `state`, for a central critic.

    `compile` is named `compile_step` here, since TorchRL takes the former for itself.
    """

    def __init__(
        self,
        task: TaskSource = "paper",
        num_envs: int = 1,
        with_state: bool = False,
        compile_step: bool = True,
        **options: Any,
    ) -> None:
        env = make_env(task, num_envs, compile=compile_step, **options)
        super().__init__(device=env.device, batch_size=torch.Size([num_envs]))
        self.simulator, self._with_state = env, with_state
        self.group_map = {GROUP: [f"agent_{index}" for index in range(env.num_agents)]}
        self._obs, self._last_step = env.reset(), None
        team = torch.Size([num_envs, env.num_agents])

        def of_team(**specs: Any) -> Composite:
            return Composite({GROUP: Composite(specs, shape=team)}, shape=self.batch_size)

        example = self._observed(self._obs, env.state)
        self.full_observation_spec = _unbounded_like(example)
        self.full_action_spec = of_team(action=Bounded(-1, 1, (*team, 2)))
        self.full_reward_spec = of_team(reward=Unbounded((*team, 1)))
        flags = {name: Categorical(2, (num_envs, 1), dtype=torch.bool) for name in FLAGS}
        self.full_done_spec = Composite(flags, shape=self.batch_size)

    def _set_seed(self, seed: int | None) -> None:
        self._obs, self._last_step = self.simulator.reset(seed), None

    def _reset(self, tensordict: TensorDictBase | None = None, **_: Any) -> TensorDictBase:
        """An env that has just ended is on its fresh layout already."""
        asked = None if tensordict is None else tensordict.get("_reset", None)
        step: Step | None = self._last_step
        if asked is None:
            self._obs = self.simulator.reset()
        elif (stale := asked.flatten() & ~(step.terminated | step.truncated) if step else asked.flatten()).any():
            self._obs = self.simulator.reset(envs=stale)
        self._last_step = None
        return self._observed(self._obs, self.simulator.state)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        step = self.simulator.step(tensordict[GROUP, "action"])
        self._obs, self._last_step = step.obs, step  # type: ignore[assignment]
        following = self._observed(step.final_obs, step.final_state)
        following[GROUP, "reward"] = step.reward[..., None].contiguous()
        flags = step.terminated | step.truncated, step.terminated, step.truncated
        return following.update({name: flag[:, None].clone() for name, flag in zip(FLAGS, flags, strict=True)})

    def _observed(self, obs: Tensor, state: State) -> TensorDictBase:
        info = {name: values[:, None].to(torch.float32, copy=True) for name, values in progress(state).items()}
        team = TensorDict({"observation": obs.clone(memory_format=torch.contiguous_format)}, obs.shape[:2])
        central = {"state": global_state(state).contiguous()} if self._with_state else {}
        return TensorDict({GROUP: team, "info": info, **central}, self.batch_size, device=self.device)


def _unbounded_like(values: Any) -> Any:
    if isinstance(values, Tensor):
        return Unbounded(values.shape, device=values.device, dtype=values.dtype)
    return Composite({name: _unbounded_like(each) for name, each in values.items()}, shape=values.batch_size)
