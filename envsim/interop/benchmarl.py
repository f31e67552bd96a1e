"""Any PoPT task as a BenchMARL task. It needs BenchMARL, which brings its own TorchRL."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from benchmarl.environments.common import TaskClass
from tensordict import TensorDictBase
from torchrl.data import Composite

from envsim.config.loading import TaskSource, load_task
from envsim.config.schema import to_plain
from envsim.interop.torchrl import GROUP, TorchRLEnv


class PushTask(TaskClass):
    """With `with_state`, central critics read the true state, and otherwise all the observations."""

    def __init__(
        self,
        task: TaskSource = "paper",
        changes: Mapping[str, Any] | None = None,
        with_state: bool = False,
        compile: bool = True,
    ) -> None:
        config = {"task": to_plain(load_task(task, changes)), "with_state": with_state, "compile_step": compile}
        super().__init__(task.upper() if isinstance(task, str) and task.isidentifier() else "CUSTOM", config)

    def get_env_fun(self, num_envs: int, continuous_actions: bool, seed: int | None, device: Any) -> Callable:
        return functools.partial(TorchRLEnv, num_envs=num_envs, seed=seed or 0, device=device, **self.config)

    def supports_continuous_actions(self) -> bool:
        return True

    def supports_discrete_actions(self) -> bool:
        return False

    def has_render(self, env: TorchRLEnv) -> bool:
        return False

    def max_steps(self, env: TorchRLEnv) -> int:
        return self.config["task"]["max_steps"]

    def group_map(self, env: TorchRLEnv) -> dict[str, list[str]]:
        return env.group_map

    def observation_spec(self, env: TorchRLEnv) -> Composite:
        return _part(env, GROUP)

    def state_spec(self, env: TorchRLEnv) -> Composite | None:
        return _part(env, "state") if self.config["with_state"] else None

    def info_spec(self, env: TorchRLEnv) -> Composite:
        return _part(env, "info")

    def action_spec(self, env: TorchRLEnv) -> Composite:
        return env.full_action_spec_unbatched

    def action_mask_spec(self, env: TorchRLEnv) -> None:
        return None

    @staticmethod
    def env_name() -> str:
        return "popt"

    @staticmethod
    def log_info(batch: TensorDictBase) -> dict[str, float]:
        delivered = batch["next", "info", "is_success"][batch["next", "done"]]
        return {"collection/delivery_rate": delivered.mean().item()} if len(delivered) else {}


def _part(env: TorchRLEnv, key: str) -> Composite:
    return Composite({key: env.full_observation_spec_unbatched[key].clone()})
