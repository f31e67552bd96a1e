"""A task as the step reads it: `Rules` are compiled in, `Dials` can change without compiling again."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.config.limits import force_gain, substeps
from envsim.config.task import Lidar, Observation, Task
from envsim.geometry.convex import Convex
from envsim.geometry.vec import Vec
from envsim.state import RigidMotion


@dataclass(frozen=True)
class Rules:
    """What is switched off here leaves no trace in the compiled step."""

    agent_radius: float
    agent_mass: float
    contact_friction: float
    clips_length: bool
    differential: bool
    mortal: bool  # batteries or failures
    turns: bool
    upright: bool  # the payload's angle is always 0
    floor_friction: bool
    round_payload: bool  # some payload is a disc
    moving_obstacles: bool
    one_obstacle_at_a_time: bool  # they are too far apart for the payload to touch two
    delivered_by_touch: bool
    goal_symmetry: int  # 0 where the goal asks for no heading
    lidar: Lidar
    observation: Observation
    moving_fields: tuple[str, ...]  # of State: those that a step changes
    dealt_fields: tuple[str, ...]  # those that a reset changes

    @staticmethod
    def of(task: Task) -> "Rules":
        agents, payload = task.agents, task.payload
        differential, mortal = agents.drive == "differential", agents.battery is not None or agents.failure_share > 0
        ranges = payload.size or (0, 0), payload.density or payload.mass, payload.friction
        payloads_differ = len(payload.shape) > 1 or any(low < high for low, high in ranges)
        moving = (
            ["agents", "payload", "episode"] + ["robots"] * (mortal or differential) + ["pending"] * bool(agents.delay)
        )
        dealt = {*moving, "capacity", "goal", "phantoms"}
        dealt |= {"load", "payload_shape", "footprint"} if payloads_differ else set()
        dealt |= {"obstacle_shapes", "obstacle_paths"} if task.obstacles.count else set()
        return Rules(
            agent_radius=agents.radius,
            agent_mass=agents.mass,
            contact_friction=task.contact_friction,
            clips_length=agents.force_limit == "length",
            differential=differential,
            mortal=mortal,
            turns=payload.turns,
            upright=not payload.turns and not any(payload.angle),
            floor_friction=payload.friction[1] > 0,
            round_payload=any(not outline.parts for outline in payload.outlines),
            moving_obstacles=task.obstacles.any_moving,
            one_obstacle_at_a_time=task.obstacles.count > 1 and payload.largest_reach < 0.9 * payload.largest_size,
            delivered_by_touch=task.goal.delivered_when == "touching",
            goal_symmetry=0 if task.goal.heading is None else task.goal.symmetry,
            lidar=task.lidar,
            observation=task.observation,
            moving_fields=tuple(moving),
            dealt_fields=tuple(sorted(dealt)),
        )

    def distinct(self, rows: Tensor) -> Tensor:
        """Where all envs have the same payload, the first env's rows stand for all, and stay in registers."""
        return rows if "payload_shape" in self.dealt_fields else rows[..., :1]

    def payload_outline(self, packed_shape: Tensor, payload: RigidMotion) -> Convex:
        """`State.payload_in_world`, without the work that these rules make needless."""
        shape = Convex.unpack(self.distinct(packed_shape))
        if self.upright:
            return shape.moved(payload.pos)
        return shape.turned(Vec.at_angle(payload.angle).stored()).moved(payload.pos).stored()


class Dials(NamedTuple):
    """Scalars, which travel as one tensor."""

    tick: Tensor  # 1, or 0 to observe without letting time pass
    h: Tensor  # s, one substep
    per_h: Tensor
    per_dt: Tensor
    decay: Tensor  # share of velocity that survives a substep
    impulse_time: Tensor  # s: a force times this is its impulse in a substep
    friction_time: Tensor  # the same for floor friction, which a curriculum may scale down
    grip: Tensor  # m/s of sideways speed that wheels remove in a substep
    turn: Tensor  # rad that a differential drive can turn in a step
    wall: Tensor  # m, from the arena's centre
    max_steps: Tensor
    goal_radius: Tensor
    heading_tolerance: Tensor  # rad
    delivery_weight: Tensor
    goal_shaping_weight: Tensor
    package_shaping_weight: Tensor
    energy_weight: Tensor


def pack_dials(task: Task, arena: float, friction_scale: float = 1.0, tick: int = 1) -> Tensor:
    count = substeps(task)
    h = task.dt / count
    impulse_time = h * force_gain(task.drag, count)
    values = {
        "tick": tick,
        "h": h,
        "per_h": 1 / h,
        "per_dt": 1 / task.dt,
        "decay": (1 - task.drag) ** (1 / count),
        "impulse_time": impulse_time,
        "friction_time": impulse_time * friction_scale,
        "grip": impulse_time * task.agents.grip / task.agents.mass,
        "turn": math.radians(task.agents.turn_rate) * task.dt,
        "wall": arena / 2,
        "max_steps": task.max_steps,
        "goal_radius": task.goal.radius,
        "heading_tolerance": math.radians(task.goal.heading_tolerance),
        "delivery_weight": task.reward.delivery,
        "goal_shaping_weight": task.reward.goal_shaping,
        "package_shaping_weight": task.reward.package_shaping,
        "energy_weight": task.reward.energy,
    }
    return torch.tensor([values[name] for name in Dials._fields], dtype=torch.float32)
