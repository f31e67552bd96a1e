"""Evaluation during training, on layouts that neither training nor the final evaluation sees."""

import torch

from envsim.env import Env
from envsim.episodes import play
from envsim.rng import derive_seed
from experiments.config import Config
from experiments.evaluation import paper_returns
from experiments.logs import Row
from ippo.data.exploring import MeanPolicy
from ippo.trainer import Trainer

DELIVERED, RETURN, PAPER_RETURN = "validation/delivery_rate", "validation/return", "validation/paper_return"
SEED = derive_seed(0, "validation")  # the same for every run, so that their curves compare

# The schedule follows from the settings and not from a clock, so that a run's curves can be repeated.
TIME_SHARE = 0.1
MOST_POINTS = 30
CALL_COST = 400  # of a step of a batch of any size, in steps of one agent
LEARNING_COST = 2.5  # of a step of training, in steps of validation
EPISODE_SHARE = 0.5  # of max_steps that a validation lasts, on average over a run


def schedule(config: Config, processes: int = 1) -> list[int]:
    """The iterations after which to validate. They lie closer together early on, where most is learnt."""
    if not config.validation_episodes:
        return []
    ppo, agents = config.ppo, config.task.agents.count
    training = ppo.iterations * ppo.rollout_steps * (ppo.num_envs * agents / processes + CALL_COST) * LEARNING_COST
    each = config.task.max_steps * EPISODE_SHARE * (config.validation_episodes * agents + CALL_COST)
    points = min(MOST_POINTS, max(1, int(TIME_SHARE * training / each) - 1))
    return sorted({round(ppo.iterations * (point / points) ** 1.5) for point in range(points + 1)})


class Validator:
    """It shares nothing with the trainer but its compiled code, and so leaves the weights as they would have been."""

    def __init__(self, config: Config, trainer: Trainer) -> None:
        self._trainer, self._config = trainer, config
        self._env = Env(
            config.task,
            config.validation_episodes,
            SEED,
            config.device,
            config.compile and "any",
            extras=trainer.extras,
        )

    def __call__(self) -> Row:
        policy = MeanPolicy(self._trainer.collector.explorer, one_by_one=bool(self._config.mix))
        with torch.random.fork_rng([]):  # which a user's term may draw from
            played = play(self._env, policy, seed=SEED)
        returns = played.reward_sums @ torch.tensor([*self._env.reward_weights.values()])
        means = {DELIVERED: played.delivered, RETURN: returns, PAPER_RETURN: paper_returns(played)}
        means |= {"validation/length": played.steps, "validation/energy": played.energy}
        return {name: values.double().mean().item() for name, values in means.items()}


def best(rows: list[Row]) -> Row:
    """By deliveries, then by return, and then the latest."""
    return max(reversed(rows), key=lambda row: (row[DELIVERED], row[RETURN]))
