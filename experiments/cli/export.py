"""popt export"""

import argparse

import torch

from envsim.config.loading import load_task
from envsim.env import Env
from envsim.episodes import record
from envsim.rng import derive_seed
from envsim.terms.extras import Extras
from experiments.cli.outputs import output_path
from experiments.policies import own_task, trained_actor
from ippo.io.export import FORMATS, export, export_robot
from ippo.models.actor import Actor
from ippo.models.robot import RobotActor
from ippo.policy import NetworkPolicy

CHECKED_STEPS = 200


def run(args: argparse.Namespace) -> None:
    path = output_path(args.out, *FORMATS)
    actor = trained_actor(args.policy)
    env = _env(actor)
    obs = torch.stack([frame.obs for frame in record(env, NetworkPolicy(actor))])
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(actor, RobotActor):
        obs = obs[:, :1]
        report = export_robot(actor, path, obs, env.floor_plan)
    else:
        report = export(actor, path, obs)
    print(
        f"Wrote {path}: {report.bytes / 1000:,.0f} kB, {report.latency * 1000:.2f} ms per call on one core. "
        f"On {obs[..., 0].numel():,} observations its actions are within {report.error:.0e} of the original's."
    )


def _env(actor: Actor) -> Env:
    """Zeros stand in for a user's own observations."""
    extra = actor.task.observation.extra
    extras = Extras(observation=(lambda state: torch.zeros(*state.alive.shape, extra)) if extra else None)
    task = load_task(own_task(actor), {"max_steps": min(actor.task.max_steps, CHECKED_STEPS)})
    return Env(task, 1, derive_seed(0, "export"), compile="cached", extras=extras)
