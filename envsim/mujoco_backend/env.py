"""An env whose bodies MuJoCo moves. Layouts, latency, sensors and endings stay those of the task."""

import math
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from envsim.config.task import Task
from envsim.env import Env
from envsim.errors import InputError
from envsim.geometry.vec import Vec
from envsim.maps.grid import Grid
from envsim.mujoco_backend.model import build_model, wheel_radius
from envsim.parts import Motion, RigidMotion, Wheels
from envsim.state import State
from envsim.step import Outcome, advance, score
from envsim.steppers.compiled import Stepper
from envsim.world import World

RAMP_STAGES = 4  # in a step, by which a wheel's command follows its limit on acceleration
SETTLING_STEPS = 20
JOINT_POSITIONS, JOINT_SPEEDS = 7, 6  # of a free joint


class MujocoEnv(Env):
    """For playing whole episodes: it follows no edit of the state, and no two envs may be copies of one."""

    def _make_stepper(self) -> Stepper:
        task = self.task
        if not task.has_twist_drive:
            raise InputError("MuJoCo plays robots on wheels: it needs agents.drive twist, as in the task turtlebot3")
        if not task.payload.turns or task.obstacles.any_moving:
            raise InputError("MuJoCo needs a payload that turns, and obstacles that stand still")
        if self.device.type != "cpu":
            raise InputError("MuJoCo runs on the CPU; leave out the device")
        return _MujocoStepper(task, self.grid, self.world, self.state)


class _Scene:
    def __init__(self, task: Task, grid: Grid, state: State) -> None:
        self._model = build_model(task, grid, state)
        self._data, self._dt = mujoco.MjData(self._model), task.dt
        self._wheel = wheel_radius(state.agent_properties.radius.numpy())  # [agents, 1] in m
        self._acceleration = state.drive_properties.acceleration.numpy()
        self._commanded = np.zeros((task.agents.count, 2))
        mujoco.mj_step(self._model, self._data, SETTLING_STEPS)

    def step(self, wanted: NDArray) -> NDArray:
        """From the wheels' speeds [agents, 2], to the payload's and each robot's x, y, heading and their rates,
        and its wheels' speeds."""
        model, data = self._model, self._data
        for steps in map(len, np.array_split(range(round(self._dt / model.opt.timestep)), RAMP_STAGES)):
            most = self._acceleration * steps * model.opt.timestep
            self._commanded += np.clip(wanted - self._commanded, -most, most)
            data.ctrl = (self._commanded / self._wheel).ravel()
            mujoco.mj_step(model, data, steps)
        positions = np.insert(data.qpos, JOINT_POSITIONS, [0, 0]).reshape(-1, JOINT_POSITIONS + 2)
        speeds = np.insert(data.qvel, JOINT_SPEEDS, [0, 0]).reshape(-1, JOINT_SPEEDS + 2)
        x, y, _, w, i, j, k = positions[:, :JOINT_POSITIONS].T
        heading = np.arctan2(2 * (w * k + i * j), 1 - 2 * (j * j + k * k))
        wheels = speeds[:, JOINT_SPEEDS:] * np.vstack([[0], self._wheel])
        return np.vstack([x, y, heading, *speeds[:, [0, 1, 5]].T, *wheels.T])


class _MujocoStepper(Stepper):
    def __init__(self, task: Task, grid: Grid, world: World, example: State) -> None:
        super().__init__(world.config, example, "cached")  # for the sensors
        self._task, self._grid = task, grid
        self._scenes: dict[tuple[float, ...], _Scene] = {}

    def __call__(self, world: World, state: State, actions: Tensor, spare: State) -> Outcome:
        if not actions.isfinite().all():
            raise InputError("actions hold NaN or infinity; no env was stepped")
        scored = score(advance(world, state, Vec(*actions.permute(2, 1, 0)), self._integrate))
        following = scored.state.where(scored.terminated | scored.truncated, spare)
        return Outcome(scored, following, self.observe(world, following))

    def _integrate(self, world: World, state: State, wheel_speeds: Vec) -> State:
        episodes = map(tuple, torch.stack([state.episode.key, *state.goals.position[0]], 1).tolist())
        self._scenes = {
            episode: self._scenes.get(episode) or _Scene(self._task, self._grid, state.select(torch.tensor([index])))
            for index, episode in enumerate(episodes)
        }
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            moved = list(pool.map(_Scene.step, self._scenes.values(), wheel_speeds.stack().permute(2, 1, 0).numpy()))
        x, y, angle, *velocity, spin, left, right = torch.tensor(np.stack(moved, -1), dtype=torch.float32)
        before = torch.cat([state.payloads.angle, state.wheels.heading])
        angle = before + (angle - before + math.pi) % math.tau - math.pi
        position, speed = Vec(x, y), Vec(*velocity)
        return state.replace(
            payloads=RigidMotion(position=position[:1], velocity=speed[:1], angle=angle[:1], spin=spin[:1]),
            agents=Motion(position[1:], speed[1:]),
            wheels=Wheels(angle[1:]),
            motors=state.motors._replace(left=left[1:], right=right[1:], spin=spin[1:]),
        )
