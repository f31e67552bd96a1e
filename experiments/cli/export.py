"""popt export"""

import argparse

import torch

from envsim.env import Env
from envsim.episodes import record
from envsim.rng import derive_seed
from envsim.terms.extras import Extras
from experiments.cli.outputs import output_path
from experiments.policies import trained_actor
from ippo.io.export import FORMATS, export
from ippo.models.actor import Actor
from ippo.policy import NetworkPolicy


def run(args: argparse.Namespace) -> None:
    path = output_path(args.out, *FORMATS)
    actor = trained_actor(args.policy)
    obs = _an_episode(actor)
    path.parent.mkdir(parents=True, exist_ok=True)
    report = export(actor, path, obs)
    print(
        f"Wrote {path}: {report.bytes / 1000:,.0f} kB, {report.latency * 1000:.2f} ms per call on one core. "
        f"On {obs[..., 0].numel():,} observations its actions are within {report.error:.0e} of the original's."
    )


def _an_episode(actor: Actor) -> torch.Tensor:
    """Its observations, [steps, agents, features]. Zeros stand in for a user's own."""
    extra = actor.task.observation.extra
    extras = Extras(observation=(lambda state: torch.zeros(*state.alive.shape, extra)) if extra else None)
    env = Env(actor.task, 1, derive_seed(0, "export"), compile="cached", extras=extras)
    return torch.stack([frame.obs for frame in record(env, NetworkPolicy(actor))])
