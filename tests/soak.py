"""Random and extreme actions under random settings. `python -m tests.soak 1e8` does that many agent-steps."""

import math
import random
import sys

import torch

from envsim import Env, InputError, load_task
from envsim.config.limits import substeps
from envsim.config.loading import overlaid
from tests.scenes import SHAPES, anywhere

STEPS = 60
MOST_SUBSTEPS = 1800  # in all: a stiff task plays fewer steps
MAP = [{"at": [0.3, 0.6], "box": [0.1, 0.6], "angle": 20}, {"at": [-1, -0.5], "disc": 0.3}]


def random_settings(chance):
    def spread(low, high):
        return math.exp(chance.uniform(math.log(low), math.log(high)))

    def some_range(low, high):
        return sorted([spread(low, high), spread(low, high)])

    mass, size = some_range(0.2, 100), some_range(0.05, 0.5)
    settings = {
        "dt": chance.choice([0.02, 0.05, 0.1, 0.2]),
        "drag": chance.choice([0, 0.05, 0.25, 0.9]),
        "max_steps": chance.choice([7, 500]),
        "agents": {"count": chance.choice([1, 2, 3, 5, 8, 13]), "capacity": some_range(0.1, 5)},
        "payload": {"mass": mass, "size": size, "friction": some_range(0.01, 3)},
        "agents.radius": some_range(0.01, 0.06),
        "agents.mass": some_range(0.2, 5),
        "lidar.noise": chance.choice([0, [0, 0.1]]),
        "lidar.dropout": chance.choice([0, [0, 1]]),
        "lidar.resolution": chance.choice([0, 0.01]),
    }
    if chance.random() < 0.5:
        settings |= anywhere(spread(2, 8), spread(2, 8))
    if chance.random() < 0.5:  # the rest are compiled in, so half of the tasks can use `floor`'s build
        return settings
    return settings | {
        "contact_friction": chance.choice([0, 0.3, 1]),
        "agents.force_limit": chance.choice(["per_axis", "length"]),
        "agents.drive": chance.choice(["holonomic", "differential"]),
        "agents.delay": chance.choice([0, 2]),
        "agents.battery": chance.choice([None, [1, 50]]),
        "agents.failure_share": chance.choice([0, 0.5]),
        "payload.shape": chance.sample(SHAPES, chance.choice([1, 3])),
        "payload.turns": chance.random() < 0.7,
        "obstacles": chance.choice([{}, {}, {"count": 2}, {"count": 3, "moving": 2}, {"map": MAP}]),
        "lidar": {"rays": chance.choice([35, 72]), "sees_walls": chance.random() < 0.5},
        "observation.kind": chance.choice(["popt", "package_state", "neighbours"]),
    }


def soak(seed, batch):
    """Plays one random task with about `batch` agents. Returns the agent-steps done."""
    settings, generator = random_settings(random.Random(seed)), torch.Generator().manual_seed(seed)
    task = overlaid(load_task("floor"), settings)
    try:
        steps = min(STEPS, MOST_SUBSTEPS // substeps(task))
    except InputError:  # too stiff for the solver at this dt
        task = overlaid(task, {"dt": 0.005})
        steps = min(STEPS, MOST_SUBSTEPS // substeps(task))
    env = Env(task, batch // task.agents.count, seed, compile="cached")
    env.reset()
    team, wall = (env.num_envs, env.num_agents, 2), torch.tensor(env.arena) / 2
    style = torch.arange(env.num_envs)[:, None, None] % 4
    corner = torch.randn(env.num_envs, 1, 2, generator=generator).sign() * wall
    for _ in range(steps):
        noise, position = torch.randn(team, generator=generator), env.state.agent_pos
        ramming = torch.where(style == 2, env.state.payload_pos[:, None] - position, corner - position) * 1e6
        step = env.step(torch.where(style == 0, noise, torch.where(style == 1, noise.sign() * 3e38, ramming)))
        state = step.final_state
        assert all(values.isfinite().all() for values in (step.obs, step.reward, *state.tensors.values())), seed
        assert (state.agent_pos.abs() + state.agent_radius[..., None] <= wall + 1e-5).all(), seed
        for side in state.payload_bodies().bounds():
            assert (side.stack(-1).abs() <= wall + task.agents.radius[0] / 3).all(), seed
    return steps * math.prod(team[:2])


if __name__ == "__main__":
    done, seeds = 0, iter(range(10**9))
    while done < float(sys.argv[1]):
        done += soak(seed := next(seeds), batch=8192)
    print(f"{done:,} agent-steps, on seeds 0 to {seed}: all finite, and inside the arena")
