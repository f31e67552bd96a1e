"""Refuses a run that would not fit in memory, before anything large is allocated."""

import itertools

from envsim.config.limits import check_memory
from envsim.terms.observations import observation_size
from ippo.encoders.encoder import CODE
from ippo.models.actor import feature_size
from ippo.models.privileged import privileged_size
from ippo.settings import Recipe

FLOAT = 4  # bytes
COPIES_OF_WEIGHTS = 8  # with the gradient and its parts, Adam's moments, target networks, and a checkpoint
COPIES_OF_ACTIVATIONS = 4  # before and after the nonlinearity, and their gradients


def check_training_memory(recipe: Recipe, processes: int) -> None:
    parts = training_bytes(recipe, processes)
    check_memory(sum(parts.values()), "rollouts and networks", advice=max(parts, key=parts.__getitem__))


def training_bytes(recipe: Recipe, processes: int) -> dict[str, float]:
    """Of one process's experience, weights and activations, each under the advice that makes it smaller."""
    task, network, ppo, agents = recipe.task, recipe.network, recipe.ppo, recipe.task.agents.count
    learners = {stage.family for stage in recipe.all_stages}
    inputs = feature_size(task, network) * network.history + network.gru + privileged_size(recipe)

    rollouts = 1 if learners == {"ppo"} else 2 * recipe.replay.rollouts
    experience = rollouts * ppo.frames * agents * (max(inputs, observation_size(task)) + 16) / processes

    reads_team = [network.actor == "central", network.critic == "central" or "maddpg" in learners]  # actor, critic
    first_layers = [inputs * agents if whole_team else inputs for whole_team in reads_team]
    each = sum(a * b for first in first_layers for a, b in itertools.pairwise([first, *network.hidden, 2 * agents]))
    weights = each * (agents if network.actor == "separate" else 1)

    per_agent = 8 * network.gru + 2 * sum(network.hidden) + 2 * inputs
    if network.actor == "separate" or "maddpg" in learners:  # then every agent gets its own copy of a team's inputs
        per_agent += sum(first_layers)
    if network.encoder != "none":
        per_agent += 8 * CODE * task.observation.neighbours
    if network.encoder == "gnn":
        per_agent += 2 * CODE * agents * network.hops
    activations = max(ppo.minibatch, ppo.num_envs / COPIES_OF_ACTIVATIONS) * agents * per_agent / processes

    parts = {
        "Lower ppo.rollout_steps or ppo.num_envs" + (", or replay.rollouts." if rollouts > 1 else "."): experience,
        "Use narrower layers in network.hidden, a shared actor or fewer agents.": weights * COPIES_OF_WEIGHTS,
        "Lower ppo.minibatch, or the size of the team.": activations * COPIES_OF_ACTIVATIONS,
    }
    return {advice: FLOAT * numbers for advice, numbers in parts.items()}
