"""The `paper` task on VMAS: the peer for the simulator, and a second opinion on our policies.

This file imports nothing of PoPT's, since BenchMARL's own environment loads it too.
"""

from collections.abc import Callable
from typing import Any

import torch
import vmas
from torch import Tensor
from vmas.simulator.core import Agent, Box, Landmark, Sphere, World
from vmas.simulator.scenario import BaseScenario
from vmas.simulator.sensors import Lidar

HALF_ARENA, SIDE, AGENT_RADIUS, GOAL_RADIUS, RANGE = 1.5, 0.15, 0.02, 0.15, 2.0
MAX_STEPS = 500


class PaperScenario(BaseScenario):
    def make_world(self, batch_dim: int, device: torch.device, n_agents: int = 3, **_: Any) -> World:
        world = World(batch_dim, device, x_semidim=HALF_ARENA, y_semidim=HALF_ARENA, substeps=2)
        self.goal = Landmark("goal", collide=False, shape=Sphere(GOAL_RADIUS))
        self.payload = Landmark("payload", movable=True, mass=3.0, shape=Box(SIDE, SIDE))
        world.add_landmark(self.goal)
        world.add_landmark(self.payload)
        for index in range(n_agents):
            lidar = Lidar(world, n_rays=72, max_range=RANGE, entity_filter=lambda entity: entity.collide)
            world.add_agent(Agent(f"agent_{index}", shape=Sphere(AGENT_RADIUS), sensors=[lidar]))
        self.capacity = torch.ones(batch_dim, n_agents, device=device)
        self.previous = torch.zeros(batch_dim, 1 + n_agents, device=device)
        return world

    def distances(self) -> Tensor:
        """From the payload to the goal, then to each agent: [envs, 1 + agents]."""
        bodies = torch.stack([body.state.pos for body in (self.goal, *self.world.agents)], 1)
        return (bodies - self.payload.state.pos[:, None]).norm(dim=-1)

    def reset_world_at(self, env_index: int | None = None) -> None:
        rows = slice(None) if env_index is None else env_index
        batch = self.previous[rows].shape[:-1]

        def uniform(low: float, high: float, *shape: int) -> Tensor:
            return torch.empty((*batch, *shape), device=self.world.device).uniform_(low, high)

        def place(body: Any, left: float, right: float, half_height: float) -> None:
            body.set_pos(torch.stack([uniform(left, right), uniform(-half_height, half_height)], -1), env_index)

        place(self.payload, -0.6, 0.0, 1.2)
        place(self.goal, 0.75, 1.35, 1.35)
        for agent in self.world.agents:
            place(agent, -1.48, -0.75, 1.48)
        self.capacity[rows] = uniform(0.8, 1.2, len(self.world.agents))
        self.previous[rows] = self.distances()[rows]

    def process_action(self, agent: Agent) -> None:
        agent.effort = agent.action.u.norm(dim=-1) / 2**0.5
        agent.action.u = agent.action.u * self.capacity[:, self.world.agents.index(agent), None]

    def post_step(self) -> None:
        now = self.distances()
        progress, self.previous = self.previous - now, now
        effort = sum(agent.effort for agent in self.world.agents)
        team = 100 * self.done() + 50 * progress[:, 0] - 0.1 * effort
        self.rewards = team[:, None] + 20 * progress[:, 1:]

    def reward(self, agent: Agent) -> Tensor:
        return self.rewards[:, self.world.agents.index(agent)]

    def observation(self, agent: Agent) -> Tensor:
        return torch.cat([self.goal.state.pos, agent.state.pos, agent.state.vel, agent.sensors[0].measure()], -1)

    def done(self) -> Tensor:
        gap = ((self.goal.state.pos - self.payload.state.pos).abs() - SIDE / 2).clamp(min=0)
        return gap.norm(dim=-1) <= GOAL_RADIUS


def make(num_envs: int, num_agents: int = 3, seed: int = 0, device: torch.device | str = "cpu") -> Any:
    return vmas.make_env(PaperScenario(), num_envs, device, n_agents=num_agents, seed=seed)


@torch.no_grad()
def deliver(
    policy: Callable[[Tensor], Tensor], num_envs: int, num_agents: int = 3, seed: int = 0
) -> tuple[float, float]:
    """The share of episodes that are delivered, and their mean length."""
    env = make(num_envs, num_agents, seed)
    obs, done, steps = env.reset(), torch.zeros(num_envs, dtype=torch.bool), torch.zeros(num_envs)
    while not done.all() and steps.max() < MAX_STEPS:
        obs, _, arrived, _ = env.step(list(policy(torch.stack(obs, 1)).clamp(-1, 1).unbind(1)))
        steps += ~done
        done |= arrived
    return done.float().mean().item(), steps[done].mean().item()
