"""A task as the step reads it. The static config is compiled in; the runtime params change with no new build."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import to_rows
from envsim.config import limits
from envsim.config.task import TIME_UNIT, Arena, Task
from envsim.geometry.floor_plan import Walls
from envsim.geometry.vec import Vec
from envsim.terms.rewards import REWARDS

if TYPE_CHECKING:
    from envsim.terms.own import OwnTerm


@dataclass(frozen=True)
class StaticConfig:
    """What is switched off here leaves no trace in the compiled step."""

    contact_friction: bool
    floor_friction: bool
    clips_length: bool
    payload_turns: bool
    round_payload: bool  # some payload is a disc
    round_obstacles: bool
    moving_obstacles: bool
    obstacles_far_apart: bool  # the payload cannot touch two at once
    delivered_by_touch: bool
    goal_has_heading: bool
    has_map: bool
    rays: int
    sees_turrets: bool  # of teammates, and not their bodies
    lidar_sees_agents: bool
    lidar_sees_walls: bool
    ray_classes: bool
    neighbours: int
    observations: tuple[str, ...]  # names in the term table
    ends_on_delivery: bool
    own_terms: tuple[OwnTerm, ...] = ()

    @staticmethod
    def of(task: Task, observations: tuple[str, ...]) -> StaticConfig:
        payload, obstacles = task.payload, task.obstacles
        is_compact = payload.bounding_radius < 0.9 * payload.largest_size
        return StaticConfig(
            contact_friction=task.contact_friction > 0,
            floor_friction=payload.friction[1] > 0,
            clips_length=task.agents.force_limit == "length",
            payload_turns=payload.turns,
            round_payload=any(not outline.parts for outline in payload.outlines),
            round_obstacles=obstacles.count > 0 or any(fixed.disc for fixed in obstacles.map),
            moving_obstacles=obstacles.any_moving,
            obstacles_far_apart=obstacles.count > 1 and is_compact and not task.map,
            delivered_by_touch=task.goal.delivered_when == "touching",
            goal_has_heading=task.goal.heading is not None,
            has_map=task.map is not None,
            rays=task.lidar.rays,
            sees_turrets=task.lidar.teammate_radius is not None,
            lidar_sees_agents=task.lidar.sees_agents,
            lidar_sees_walls=task.lidar.sees_walls,
            ray_classes=task.observation.ray_classes,
            neighbours=task.observation.neighbours,
            observations=observations,
            ends_on_delivery=task.termination.delivered,
        )

    def own(self, kind: str) -> list[OwnTerm]:
        return [term for term in self.own_terms if term.kind == kind]


class SolverParams(NamedTuple):
    """The scalars that a substep reads."""

    h: Tensor  # s, one substep
    per_h: Tensor
    decay: Tensor  # share of velocity that survives a substep
    contact_friction: Tensor
    half_width: Tensor  # m, of the arena
    half_depth: Tensor


class Params(NamedTuple):
    """The other scalars."""

    dt: Tensor  # s
    impulse_time: Tensor  # s: a force times this is its impulse in a substep
    friction_time: Tensor  # the same for floor friction, which a curriculum may scale down
    grip: Tensor  # N
    turn: Tensor  # rad that a differential drive can turn in a step
    effort: Tensor  # of a step at an action of length 1
    max_steps: Tensor
    goal_radius: Tensor
    goal_symmetry: Tensor
    heading_tolerance: Tensor  # rad
    lidar_range: Tensor
    lidar_resolution: Tensor
    sensing_radius: Tensor


class World(NamedTuple):
    """What all envs of a batch share."""

    config: StaticConfig
    solver_row: Tensor  # SolverParams
    param_row: Tensor  # Params
    reward_weights: Tensor
    rays: Tensor  # [2, rays]
    substeps: Tensor  # on the CPU, as is the next
    noisy_lidar: Tensor
    walls: Walls | None  # of a map

    @staticmethod
    def of(
        task: Task,
        config: StaticConfig,
        arena: Arena,
        device: torch.device,
        friction_scale: float = 1,
        walls: Walls | None = None,
    ) -> World:
        substeps, lidar = limits.substeps(task), task.lidar
        h = task.dt / substeps
        impulse_time = limits.impulse_time(task, h)
        values = {
            "h": h,
            "per_h": 1 / h,
            "decay": limits.coasting(task, h),
            "contact_friction": task.contact_friction,
            "half_width": arena.width / 2,
            "half_depth": arena.depth / 2,
            "dt": task.dt,
            "impulse_time": impulse_time,
            "friction_time": impulse_time * friction_scale,
            "grip": task.agents.grip,
            "turn": math.radians(task.agents.turn_rate[0]) * task.dt,
            "effort": task.dt / TIME_UNIT / math.sqrt(2),
            "max_steps": task.max_steps,
            "goal_radius": task.goal.radius,
            "goal_symmetry": task.goal.symmetry,
            "heading_tolerance": math.radians(task.goal.heading_tolerance),
            "lidar_range": lidar.range,
            "lidar_resolution": lidar.resolution,
            "sensing_radius": task.observation.sensing_radius,
        }
        rows = [[values[name] for name in kind._fields] for kind in (SolverParams, Params)]
        weighing = [*map(task.reward.weights.get, REWARDS), *(term.weight for term in config.own("reward"))]
        solver, params, weights = (torch.tensor(row, dtype=torch.float32, device=device) for row in (*rows, weighing))
        return World(
            config=config,
            solver_row=solver,
            param_row=params,
            reward_weights=weights,
            rays=ray_directions(lidar.rays, device).stack(),
            substeps=torch.tensor(substeps, device="cpu"),
            noisy_lidar=torch.tensor(max(*lidar.noise, *lidar.dropout, lidar.resolution) > 0, device="cpu"),
            walls=walls,
        )

    @property
    def solver(self) -> SolverParams:
        return SolverParams(*to_rows(self.solver_row))

    @property
    def params(self) -> Params:
        return Params(*self.param_row.unbind())


def ray_directions(count: int, device: torch.device | str = "cpu") -> Vec:
    """[rays], anticlockwise from +x."""
    x, y = Vec.at_angle(torch.arange(count, dtype=torch.float64, device=device) * (2 * math.pi / count))
    return Vec(x.float(), y.float()).materialise()
