"""How well a policy delivers, on layouts that training never draws."""

from dataclasses import dataclass

import torch
from torch import Tensor

from envsim.config.task import Reward, Task
from envsim.env import Env
from envsim.episodes import Episodes, play_many
from envsim.policy import Policy
from envsim.terms.extras import NO_EXTRAS, Extras
from experiments.statistics import wilson_interval


@dataclass(frozen=True)
class Evaluation:
    agents: int
    episodes: int
    seed: int
    success: float  # share delivered
    success_interval: tuple[float, float]  # 95%, Wilson
    steps: float | None  # mean over delivered episodes
    energy: float | None  # the team's summed effort, mean over delivered episodes
    paper_return: float  # mean over all episodes, under the paper's reward whatever the task's is
    energy_all: float  # mean over all episodes, by which a policy that gives up on the hard ones is not thrifty
    collisions: float | None = None  # mean over all episodes, if they were counted

    def __str__(self) -> str:
        low, high = self.success_interval
        team = "1 agent" if self.agents == 1 else f"{self.agents} agents"
        text = f"{team}: delivered {self.success:.1%} of {self.episodes:,} layouts"
        text += f" (95% interval {low:.1%} to {high:.1%})"
        text += "" if self.steps is None else f", in {self.steps:.0f} steps, with energy {self.energy:.0f}"
        return text if self.collisions is None else f"{text}; {self.collisions:.2f} collisions per episode"


def evaluate(
    task: Task,
    policy: Policy,
    episodes: int,
    seed: int = 0,
    device: str = "cpu",
    compile: bool = True,
    extras: Extras = NO_EXTRAS,
    count_collisions: bool = False,
    simulator: type[Env] = Env,
) -> Evaluation:
    played = play_many(task, policy, episodes, seed, device, compile, extras, count_collisions, simulator)
    return summary(played, task.agents.count, seed, count_collisions)


def paper_returns(played: Episodes) -> Tensor:
    weights = torch.tensor([*Reward().weights.values()])
    return played.reward_sums[:, : len(weights)] @ weights


def summary(played: Episodes, agents: int, seed: int, has_collisions: bool = False) -> Evaluation:
    delivered, episodes = int(played.delivered.sum()), len(played.delivered)
    return Evaluation(
        agents=agents,
        episodes=episodes,
        seed=seed,
        success=delivered / episodes,
        success_interval=wilson_interval(delivered, episodes),
        steps=played.steps[played.delivered].mean().item() if delivered else None,
        energy=played.energy[played.delivered].mean().item() if delivered else None,
        paper_return=paper_returns(played).mean().item(),
        energy_all=played.energy.mean().item(),
        collisions=played.collisions.mean().item() if has_collisions else None,
    )
