"""Training, one iteration at a time. It writes nothing: `experiments` owns the disk and the screen."""

import math
from typing import Any

import torch
from torch import Tensor

from envsim.compiling import Compiled, Mode
from envsim.draws import Draws, derive_seed
from envsim.env import Env
from envsim.errors import InputError
from envsim.limits import MAX_BATCH_BYTES
from envsim.state import REWARD_TERMS
from envsim.task import Reward, Task
from ippo.networks import ActorCritic
from ippo.ppo import PPOLearner
from ippo.rollout import Collector, Rollout
from ippo.settings import PPO, Aids, Network


class DivergedError(RuntimeError):
    """An update gave weights that are not finite."""


class Trainer:
    def __init__(
        self,
        task: Task,
        network: Network,
        ppo: PPO,
        aids: Aids,
        seed: int = 0,
        device: str = "cpu",
        compile: Mode = True,
    ) -> None:
        self._ppo, self._aids, self.iteration = ppo, aids, 0
        self.env = Env(task, ppo.num_envs, derive_seed(seed, "training"), device, compile, aids.phantoms)
        if 4 * ppo.frames * task.agents.count * self.env.observation_size > MAX_BATCH_BYTES:
            raise InputError(
                f"a rollout would need over {MAX_BATCH_BYTES >> 30} GiB; lower ppo.rollout_steps or num_envs"
            )
        self.model = ActorCritic(task, network, Draws(seed, "weights").generator).to(self.env.device)
        self._draws = Draws(seed, "learning", self.env.device)
        self.learner = PPOLearner(self.model, ppo, self._draws, compile)
        self._dtype = matmul_dtype(ppo.precision, self.env.device)
        self.collector = Collector(self.env, self.model.actor, ppo.rollout_steps, self._draws, self._dtype, compile)
        self._obs: Tensor | None = None

    def warm_up(self) -> None:
        """Loads or builds the compiled code, which the first iteration would otherwise do."""
        self._obs = self.env.reset() if self._obs is None else self._obs
        self.warm_up_networks()

    def warm_up_networks(self) -> None:
        for function, arguments in self._network_functions():
            function(*arguments)

    def networks_need_compiling(self) -> bool:
        return any(function.needs_compiling(*arguments) for function, arguments in self._network_functions())

    def _network_functions(self) -> list[tuple[Compiled, tuple[Tensor, ...]]]:
        exploring = self.collector.explore, self.collector.example_arguments()
        return [(self.learner.gradient, self.learner.example_arguments(self._dtype)), exploring]

    def iterate(self) -> dict[str, float]:
        """Collects one rollout and learns from it. Returns what to log; episode figures only if some ended."""
        progress = self.iteration / self._ppo.iterations
        self.env.set_friction_scale(self._aids.friction_scale(progress))
        obs = self.env.reset() if self._obs is None else self._obs
        rollout, self._obs = self.collector.collect(obs)
        learning = {f"learning/{name}": value for name, value in self.learner.update(rollout, progress).items()}
        scalars = learning | self._episode_means(rollout)
        metrics = dict(zip(scalars, torch.stack(list(scalars.values())).tolist(), strict=True))  # the one host sync
        if not all(math.isfinite(metrics[name]) for name in learning):
            raise DivergedError(f"the update of iteration {self.iteration + 1} was not finite")
        self.iteration += 1
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

    def _episode_means(self, rollout: Rollout) -> dict[str, Tensor]:
        ended = rollout.terminated | rollout.truncated
        means = (rollout.episodes * ended[:, None]).sum((0, 2)) / ended.sum()
        steps, sums = means[0], means[1:]
        own, papers = sums * sums.new_tensor([self.env.task.reward.weights, Reward().weights])
        return {f"reward/{name}": total for name, total in zip(REWARD_TERMS, own, strict=True)} | {
            "episode/count": ended.sum().float(),
            "episode/delivery_rate": sums[0],
            "episode/length": steps,
            "episode/energy": -sums[3],
            "episode/return": own.sum(),
            "episode/paper_return": papers.sum(),
        }

    def state_dict(self) -> dict[str, Any]:
        """All that a run needs to go on exactly as if it had not stopped."""
        return {
            "iteration": self.iteration,
            "learner": self.learner.state_dict(),
            "draws": self._draws.state_dict(),
            "env": self.env.state_dict(),
            "obs": self._obs,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.learner.load_state_dict(saved["learner"])
        self._draws.load_state_dict(saved["draws"])
        self.env.load_state_dict(saved["env"])
        self.iteration, self._obs = saved["iteration"], self.env.like_obs(saved["obs"])


def matmul_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    elif precision == "auto":
        has = torch.cpu.get_capabilities()
        precision = "bf16" if has.get("avx512_bf16") or has.get("amx_bf16") else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32
