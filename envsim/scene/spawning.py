"""Draws fresh layouts, in bounded time and with nothing overlapping."""

import math

import torch
from torch import Tensor

from envsim.config.task import Task
from envsim.geometry.convex import Convex, convex_table
from envsim.geometry.vec import Vec
from envsim.rng import Draws
from envsim.scene.obstacles import MapObstacles, RandomObstacles
from envsim.scene.regions import plan_regions
from envsim.state import REWARD_TERMS, Load, Robots, State

NEVER = 1e30
FAR = 1e3  # m
BULK = 4096  # small batches are drawn this many envs at a time, since a draw costs about the same either way
PHANTOM_SPREAD = 0.5  # m beyond the payload


class Spawner:
    def __init__(self, task: Task, num_envs: int, seed: int, device: torch.device, phantoms: int) -> None:
        self._task, self._num_envs, self._phantoms = task, num_envs, phantoms
        self.regions = plan_regions(task)
        # Two streams, so that teams of different sizes meet the same scenes.
        self._scenes, self._teams = Draws(seed, "scenes", device), Draws(seed, "teams", device)
        self._scenery = (MapObstacles if task.obstacles.map else RandomObstacles)(task, self.regions, device)
        payload = task.payload
        self._shapes = convex_table(payload.outlines).to(device)
        facts = [(*payload.size_range(o), o.area, o.gyration, o.mean_radius, o.reach) for o in payload.outlines]
        self._shape_facts = torch.tensor(facts, dtype=torch.float32, device=device).T
        patches = torch.tensor([outline.patches for outline in payload.outlines], dtype=torch.float32, device=device)
        self._patches = patches.permute(2, 1, 0)[:, : None if payload.turns and payload.friction[1] else 0]
        self._capacities = torch.tensor(task.agents.capacities, dtype=torch.float32, device=device)
        self._stock: list[State] = []
        self._stock_drawn_from = self._draw_states()

    def next(self) -> State:
        """A layout for every env."""
        if not self._stock:
            self._restock()
        return self._stock.pop()

    def state_dict(self) -> dict:
        return {"drawn_from": self._stock_drawn_from, "left": len(self._stock)}

    def load_state_dict(self, saved: dict) -> None:
        self._scenes.load_state_dict(saved["drawn_from"]["scenes"])
        self._teams.load_state_dict(saved["drawn_from"]["teams"])
        self._restock()
        del self._stock[saved["left"] :]

    def _draw_states(self) -> dict:
        return {"scenes": self._scenes.state_dict(), "teams": self._teams.state_dict()}

    def _restock(self) -> None:
        self._stock_drawn_from = self._draw_states()
        batches = min(max(1, BULK // self._num_envs), 64)
        drawn = self._draw(batches * self._num_envs)
        batched = (rows.float().unflatten(-1, (batches, self._num_envs)).movedim(-2, 0).contiguous() for rows in drawn)
        self._stock = [State(*rows) for rows in zip(*batched, strict=True)]

    def _draw(self, envs: int) -> State:
        task, draws = self._task, self._scenes
        start, goal, obstacle_shapes, obstacle_paths = self._scenery.draw(draws, envs)
        angle = draws.uniform(*task.payload.angle, envs).deg2rad()
        heading = draws.uniform(*(task.goal.heading or (0, 0)), envs).deg2rad()
        load, shape, footprint = self._draw_payload(envs)
        agents, still = self._draw_positions(envs), torch.zeros_like(angle)
        return State(
            agents=torch.cat([agents, torch.zeros_like(agents)]),
            payload=torch.stack([start.x, start.y, still, still, angle, still]),
            capacity=self._draw_capacities(envs),
            robots=self._draw_robots(envs),
            pending=still.new_zeros(task.agents.delay, 2, task.agents.count, envs),
            episode=still.new_zeros(1 + len(REWARD_TERMS), envs),
            goal=torch.stack([goal.x, goal.y, heading]),
            load=torch.stack(load),
            payload_shape=shape,
            footprint=footprint,
            obstacle_shapes=obstacle_shapes,
            obstacle_paths=obstacle_paths,
            phantoms=self._draw_phantoms(load.reach),
        )

    def _draw_payload(self, envs: int) -> tuple[Load, Tensor, Tensor]:
        payload, draws = self._task.payload, self._scenes
        which = draws.index(len(payload.shape), envs) if len(payload.shape) > 1 else slice(None)
        table, facts, (x, y, share, blur) = (
            self._shapes[..., which],
            self._shape_facts[:, which],
            self._patches[..., which],
        )
        smallest, largest, area, gyration, mean_radius, reach = facts
        size = draws.uniform(smallest, largest, envs)
        mass = draws.uniform(*(payload.density or payload.mass), envs) * (area * size**2 if payload.density else 1)
        friction = mass * draws.uniform(*payload.friction, envs)
        load = Load(mass, mass * (gyration * size) ** 2, friction, mean_radius * size, reach * size)
        return (
            load,
            Convex.unpack(table).scaled(size).pack(),
            torch.stack([x * size, y * size, share.expand(-1, envs), blur * size]),
        )

    def _draw_positions(self, envs: int) -> Tensor:
        """[2, agents, envs]. Agents stand in columns; within one, no two are within a diameter in y."""
        agents, draws, region, columns = self._task.agents, self._teams, self.regions.agents, self.regions.agent_columns
        diameter, rows = 2 * agents.radius, math.ceil(agents.count / columns)
        column = torch.arange(columns, device=draws.device)[:, None]
        if agents.formation == "even":
            row = torch.arange(rows, device=draws.device)[:, None, None] - (rows - 1) / 2
            x = (region.left + diameter * column).expand(rows, columns, envs)
            y = ((region.bottom + region.top) / 2 + row * max(region.height / rows, diameter)).expand_as(x)
        else:
            pitch = (region.width + diameter) / columns
            x = region.left + pitch * column + draws.uniform(0, max(pitch - diameter, 0), rows, columns, envs)
            # Draw in what is left once the agents' own room is taken out, then put that room back.
            y = draws.uniform(0, max(region.height - (rows - 1) * diameter, 0), rows, columns, envs)
            y = region.bottom + y + diameter * _rank(y)
        return torch.stack([x, y]).flatten(1, 2)[:, : agents.count]

    def _draw_capacities(self, envs: int) -> Tensor:
        agents = self._task.agents
        if agents.capacities:
            return self._capacities.repeat(agents.count)[: agents.count, None].expand(-1, envs)
        return self._teams.uniform(*agents.capacity, agents.count, envs)

    def _draw_robots(self, envs: int) -> Tensor:
        agents, draws = self._task.agents, self._teams
        team = agents.count, envs
        fails_at = torch.full(team, NEVER, device=draws.device)
        if agents.failure_share:
            # Rounded at random, so that the share is right on average and exact where it can be.
            failing = (round(agents.failure_share * agents.count, 2) + draws.uniform(0, 0.999, envs)).floor()
            fails = _rank(draws.uniform(0, 1, *team)) < failing
            fails_at = torch.where(fails, draws.uniform(*agents.failure_steps, *team), fails_at)
        battery = draws.uniform(*(agents.battery or (NEVER, NEVER)), *team)
        heading = draws.uniform(0, 2 * math.pi * (agents.drive == "differential"), *team)
        return torch.stack(Robots(battery, torch.ones_like(battery), fails_at, heading))

    def _draw_phantoms(self, reach: Tensor) -> Tensor:
        """Each env gets from none to all of them; the others wait beyond any lidar's range.

        Some crowd the payload and move with it. Some stay where agents start, or a policy learns to chase crowds.
        """
        envs = len(reach)
        if not self._phantoms:  # a lone agent gets one far away, since the lidar needs some disc to look for
            return reach.new_full((3, int(self._task.agents.count == 1), envs), FAR)
        draws, shape = self._teams, (self._phantoms, envs)
        present = draws.uniform(0, 1, *shape) < draws.uniform(0, 1, envs) ** 1.5
        follows = draws.uniform(0, 1, *shape) < draws.uniform(0, 1, envs)
        distance = reach + PHANTOM_SPREAD * draws.uniform(0, 1, *shape) ** 2
        around = Vec.at_angle(draws.uniform(0, 2 * math.pi, *shape)) * distance
        place = Vec.where(follows, around, draws.point(self.regions.agents, *shape))
        return torch.stack([torch.where(present, place.x, FAR), place.y, follows.float()])


def _rank(values: Tensor) -> Tensor:
    """Each value's place among those along the first axis. Ties go by order, so places never repeat."""
    if len(values) > 32:
        return values.argsort(0).argsort(0)
    earlier = torch.ones(len(values), len(values), device=values.device, dtype=torch.bool).tril(-1)
    earlier = earlier.view(*earlier.shape, *[1] * (values.dim() - 1))
    return ((values < values[:, None]) | ((values == values[:, None]) & earlier)).sum(1)
