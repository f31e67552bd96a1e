"""Draws what the bodies of a layout are like, once it is known where they start."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from envsim import parts
from envsim.config.task import Task
from envsim.geometry.library import ShapeLibrary
from envsim.geometry.vec import Vec
from envsim.rng import RNG
from envsim.scene import teams
from envsim.scene.disturbances import Disturbances, disturbed
from envsim.scene.regions import Region
from envsim.scene.scenery import Scene
from envsim.state import State

Streams = Mapping[str, RNG]
"""`scenes`, `teams` and `properties`. So teams of different sizes, and with different sensors, meet the same scenes."""

TRACK_PER_RADIUS = 1.5


class BodyDrawer:
    def __init__(self, task: Task, disturbances: Disturbances, reward_terms: int, device: torch.device) -> None:
        self._reward_terms = reward_terms
        self._task, self._disturbances, payload = task, disturbances, task.payload
        self._shapes = ShapeLibrary.of(payload.outlines, device)
        sizes = [(*payload.size_range(outline), outline.area) for outline in payload.outlines]
        self._sizes = torch.tensor(sizes, dtype=torch.float32, device=device).T

    def draw(self, streams: Streams, scene: Scene, agents: Vec, start_region: Region) -> State:
        """At rest, with no routes and no scan yet."""
        task, rng, envs = self._task, streams["scenes"], len(scene.goal.x)
        angle = rng.uniform(*task.payload.angle, 1, envs).deg2rad()
        heading = rng.uniform(*(task.goal.heading or (0, 0)), 1, envs).deg2rad()
        zero, key = torch.zeros_like(angle), streams["properties"].index(2**24, envs).float()  # exact as a float
        state = State({}, self._shapes).replace(
            payloads=parts.RigidMotion(scene.payload[None], Vec(zero, zero), angle, zero),
            payload_properties=self._payload_properties(rng, envs),
            goals=parts.Goals(scene.goal[None], heading),
            episode=parts.Episode(steps=zero[0], energy=zero[0], at_rest=zero[0], success=zero[0], key=key),
            returns=parts.Returns(zero.expand(self._reward_terms, envs)),
        )
        state = self._with_team(streams, state.replace(obstacles=scene.obstacles) if scene.obstacles else state, agents)
        if task.observation.own:
            state = state.replace(last_actions=parts.LastActions(state.agents.velocity))  # zeros
        state = disturbed(streams["properties"], state, task, start_region, self._disturbances)
        return self._with_hardware(streams["properties"], state)

    def _payload_properties(self, rng: RNG, envs: int) -> parts.PayloadProperties:
        payload = self._task.payload
        shape = rng.index(len(payload.shape), 1, envs) if len(payload.shape) > 1 else rng.uniform(0, 0, 1, envs).long()
        smallest, largest, area = self._sizes[:, shape]
        size = rng.uniform(smallest, largest, 1, envs)
        mass = (
            rng.uniform(*payload.density, 1, envs) * area * size**2
            if payload.density
            else rng.uniform(*payload.mass, 1, envs)
        )
        return parts.PayloadProperties(shape.float(), size, mass, rng.uniform(*payload.friction, 1, envs))

    def _with_team(self, streams: Streams, state: State, position: Vec) -> State:
        task, rng, envs = self._task, streams["teams"], state.num_envs
        agents, team, zero = task.agents, (task.agents.count, envs), torch.zeros_like(position.x)
        ranges = {
            "radius": agents.radius,
            "mass": agents.mass,
            "lidar_noise": task.lidar.noise,
            "lidar_dropout": task.lidar.dropout,
        }
        properties = {name: streams["properties"].uniform(*limits, *team) for name, limits in ranges.items()}
        state = state.replace(
            agents=parts.Motion(position, Vec(zero, zero)),
            agent_properties=parts.AgentProperties(capacity=teams.draw_capacities(rng, agents, envs), **properties),
        )
        if agents.battery or agents.failure_share:
            state = state.replace(power=teams.draw_power(rng, agents, envs))
        if agents.drive != "holonomic":
            state = state.replace(wheels=parts.Wheels(rng.uniform(0, 2 * math.pi, *team)))
        if agents.delay[1]:
            idle = zero.expand(math.ceil(agents.delay[1]), *team)
            state = state.replace(pending=parts.Pending(Vec(idle, idle)))
        return state

    def _with_hardware(self, rng: RNG, state: State) -> State:
        """The parts of a real robot that the task has."""
        task, radius = self._task, state.agent_properties.radius
        agents, lidar, errors, zero = task.agents, task.lidar, task.localisation, torch.zeros_like(radius)

        def each(limits: tuple[float, float]) -> Tensor:
            return rng.uniform(*limits, *radius.shape)

        if agents.has_own_delays:
            state = state.replace(latency=parts.Latency(each(agents.delay)))
        if task.has_twist_drive:
            drive = parts.DriveProperties(
                top_speed=each(agents.top_speed),
                turn_rate=each(agents.turn_rate).deg2rad(),
                acceleration=each(agents.acceleration),
                track=each(agents.track) if agents.track else TRACK_PER_RADIUS * radius,
                odometry_error=each(errors.odometry_error),
            )
            state = state.replace(motors=parts.Motors(zero, zero, zero, Vec(zero, zero)), drive_properties=drive)
        if task.has_twist_drive or lidar.min_range[1] or lidar.teammate_radius:
            scanners = parts.Scanners(
                mount=each(lidar.mount) if task.has_twist_drive else zero,
                min_range=each(lidar.min_range),
                field_of_view=each(lidar.field_of_view if task.has_twist_drive else (360, 360)).deg2rad(),
                turret_radius=each(lidar.teammate_radius) if lidar.teammate_radius else radius,
            )
            state = state.replace(scanners=scanners)
        if task.has_twist_drive or errors.position_error[1]:
            position_std, heading_std = each(errors.position_error), each(errors.heading_error).deg2rad()
            x, y, heading = rng.normal(3, *radius.shape)
            pose_errors = parts.PoseErrors(Vec(x, y) * position_std, heading * heading_std, position_std, heading_std)
            state = state.replace(pose_errors=pose_errors)
        return state
