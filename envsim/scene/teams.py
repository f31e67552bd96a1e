"""Draws teams: where the agents start, and what they are like."""

import math

import torch
from torch import Tensor

from envsim.config.task import Agents
from envsim.geometry.bodies import gaps_between_discs
from envsim.geometry.vec import Vec
from envsim.parts import Motion, Power
from envsim.rng import RNG
from envsim.scene.regions import Region, Regions
from envsim.scene.scenery import draw_point
from envsim.state import State

NEVER = 1e30
ROUNDS = 40  # of new places for agents that stand on something
HOPELESS = 200  # agents, of whom not one finds a place in a round


def draw_positions(rng: RNG, agents: Agents, regions: Regions, envs: int) -> Vec:
    """[agents, envs]. Agents stand in columns; within one, no two are within a diameter in y."""
    region, columns = regions.agents, regions.agent_columns
    diameter, rows = 2 * agents.radius[1], math.ceil(agents.count / columns)
    column = torch.arange(columns, device=rng.device)[:, None]
    if agents.formation == "even":
        row = torch.arange(rows, device=rng.device)[:, None, None] - (rows - 1) / 2
        x = (region.left + diameter * column).expand(rows, columns, envs)
        y = ((region.bottom + region.top) / 2 + row * max(region.depth / rows, diameter)).expand_as(x)
    else:
        pitch = (region.width + diameter) / columns
        x = region.left + pitch * column + rng.uniform(0, max(pitch - diameter, 0), rows, columns, envs)
        # Draw in what is left once the agents' own room is taken out, then put that room back.
        y = rng.uniform(0, max(region.depth - (rows - 1) * diameter, 0), rows, columns, envs)
        y = region.bottom + y + diameter * _rank(y)
    return Vec(x.flatten(0, 1).float(), y.flatten(0, 1).float())[: agents.count]


def on_a_body(state: State, position: Vec) -> Tensor:
    """[agents, envs]: an agent there would overlap the payload or an obstacle."""
    bodies = [state.payload_bodies(), *([state.obstacle_bodies()] if "obstacles" in state else [])]
    gaps = torch.stack([each.nearest(position)[0].amin((1, 2)) for each in bodies])
    return gaps.amin(0) < state.agent_properties.radius


def step_aside(rng: RNG, state: State, region: Region) -> State:
    """Moves agents that stand on a body to free places, by a bounded number of draws."""
    position, radius = state.agents.position, state.agent_properties.radius
    blocked = on_a_body(state, position)
    for _ in range(ROUNDS):
        if not blocked.any():
            break
        offer = Vec.where(blocked, draw_point(rng, region, *radius.shape), position)
        taken = blocked & ~on_a_body(state, offer) & (gaps_between_discs(offer, radius) >= 0).all(0)
        if not taken.any() and blocked.sum() >= HOPELESS:
            break
        position, blocked = Vec.where(taken, offer, position), blocked & ~taken
    return state.replace(agents=Motion(position, state.agents.velocity))


def draw_capacities(rng: RNG, agents: Agents, envs: int) -> Tensor:
    if not agents.capacities:
        return rng.uniform(*agents.capacity, agents.count, envs)
    return torch.stack([rng.uniform(force, force, envs) for force in agents.fixed_forces])


def draw_power(rng: RNG, agents: Agents, envs: int) -> Power:
    team = agents.count, envs
    fails_at = rng.uniform(NEVER, NEVER, *team)
    if agents.failure_share:
        # Rounded at random, so that the share is right on average and exact where it can be.
        failing = (round(agents.failure_share * agents.count, 2) + rng.uniform(0, 0.999, envs)).floor()
        fails = _rank(rng.uniform(0, 1, *team)) < failing
        fails_at = torch.where(fails, rng.uniform(*agents.failure_steps, *team), fails_at)
    battery = rng.uniform(*(agents.battery or (NEVER, NEVER)), *team)
    return Power(battery, torch.ones_like(battery), fails_at)


def _rank(values: Tensor) -> Tensor:
    """Each value's place among those along the first axis. Ties go by order, so places never repeat."""
    if len(values) > 32:
        return values.argsort(0).argsort(0)
    earlier = torch.ones(len(values), len(values), device=values.device, dtype=torch.bool).tril(-1)
    earlier = earlier.view(*earlier.shape, *[1] * (values.dim() - 1))
    return ((values < values[:, None]) | ((values == values[:, None]) & earlier)).sum(1)
