"""Small trainers and actors, from a preset's name or a config's settings."""

import torch

from experiments.config import load_config
from experiments.training import make_trainer
from ippo.models.actor import Actor
from ippo.models.layers import initialise

SMALL = {
    "compile": False,
    "network.hidden": 16,
    "aids.phantoms": 2,
    "ppo": {"iterations": 4, "num_envs": 6, "rollout_steps": 8, "minibatch": 16, "precision": "fp32"},
}


def small_config(source="default"):
    """A mapping's own settings win over SMALL, and SMALL wins over a preset's."""
    own = {"base": source} if isinstance(source, str) else dict(source)
    return load_config(own.pop("base", "default"), SMALL, {"task.max_steps": 3}, own)


def small_trainer(source="default", **options):
    return make_trainer(small_config(source), **options)


def random_actor(source="default"):
    """With actions of about the size that a trained one has."""
    config = load_config(source)
    actor = Actor(config.task, config.network).requires_grad_(False)
    initialise(actor, torch.Generator().manual_seed(0))
    actor.mean.weights[-1].mul_(30)
    return actor


def recorded_steps(trainer):
    """A list that grows with the Steps of the trainer's env."""
    env, steps = trainer.groups.envs[0], []
    env.step = lambda actions, step=env.step: steps.append(step(actions)) or steps[-1]
    return steps
