"""Random and extreme actions under random settings. `python -m tests.soak 1e8` does that many agent-steps."""

import math
import random
import sys

import torch

from envsim import InputError, make_env
from envsim.config.limits import substeps
from tests.scenes import SHAPES

MOST_SUBSTEPS = 60  # only to keep it quick
STEPS = 60


def random_settings(chance):
    def spread(low, high):
        return math.exp(chance.uniform(math.log(low), math.log(high)))

    mass, size = spread(0.1, 100), spread(0.05, 0.5)
    settings = {
        "dt": chance.choice([0.02, 0.05, 0.1, 0.2]),
        "drag": chance.choice([0, 0.05, 0.25, 0.9]),
        "max_steps": chance.choice([7, 500]),
        "agents": {"count": chance.choice([1, 2, 3, 5, 8, 13]), "capacity": spread(0.1, 5)},
        "payload": {"mass": mass, "size": size, "friction": spread(0.01, 3)},
    }
    if chance.random() < 0.5:  # the rest are compiled in, so half of the tasks can use `floor`'s build
        return settings
    return settings | {
        "contact_friction": chance.choice([0, 0.3, 1]),
        "agents.radius": spread(0.01, 0.06),
        "agents.mass": spread(0.2, 5),
        "agents.force_limit": chance.choice(["per_axis", "length"]),
        "agents.drive": chance.choice(["holonomic", "differential"]),
        "agents.delay": chance.choice([0, 2]),
        "agents.battery": chance.choice([None, [1, 50]]),
        "agents.failure_share": chance.choice([0, 0.5]),
        "payload.shape": chance.sample(SHAPES, chance.choice([1, 3])),
        "payload.turns": chance.random() < 0.7,
        "obstacles": chance.choice([{}, {}, {"count": 2}, {"count": 3, "moving": 2}]),
        "lidar": {"noise": chance.choice([0, 0.1]), "sees_walls": chance.random() < 0.5},
        "observation.kind": chance.choice(["popt", "package_state", "neighbours"]),
    }


def soak(seed, batch):
    """Plays one random task with about `batch` agents. Returns the agent-steps done."""
    settings, generator = random_settings(random.Random(seed)), torch.Generator().manual_seed(seed)
    try:
        env = make_env("floor", batch // settings["agents"]["count"], seed=seed, compile="cached", changes=settings)
    except InputError:
        return 0
    if substeps(env.task) > MOST_SUBSTEPS:
        return 0
    env.reset()
    team, wall, radius = (env.num_envs, env.num_agents, 2), env.arena / 2, env.task.agents.radius
    style = torch.arange(env.num_envs)[:, None, None] % 4
    corner = torch.randn(env.num_envs, 1, 2, generator=generator).sign() * wall
    for _ in range(STEPS):
        noise, position = torch.randn(team, generator=generator), env.state.agent_pos
        ramming = torch.where(style == 2, env.state.payload_pos[:, None] - position, corner - position) * 1e6
        step = env.step(torch.where(style == 0, noise, torch.where(style == 1, noise.sign() * 3e38, ramming)))
        state = step.final_state
        assert all(values.isfinite().all() for values in (step.obs, step.reward, state.agents, state.payload)), seed
        assert state.agent_pos.abs().max() <= wall - radius + 1e-5, seed
        assert max(side.stack().abs().max() for side in state.payload_bodies().bounds()) <= wall + radius / 3, seed
    return STEPS * math.prod(team[:2])


if __name__ == "__main__":
    done, seeds = 0, iter(range(10**9))
    while done < float(sys.argv[1]):
        done += soak(seed := next(seeds), batch=8192)
    print(f"{done:,} agent-steps, on seeds 0 to {seed}: all finite, and inside the arena")
