"""The simulators that --simulator names."""

import importlib.util

from envsim.env import Env
from envsim.errors import InputError


def simulator(name: str) -> type[Env]:
    if name != "mujoco":
        return Env
    if importlib.util.find_spec("mujoco") is None:
        raise InputError("--simulator mujoco needs the `mujoco` extra: `pip install '.[mujoco]'` in PoPT's folder")
    from envsim.mujoco_backend.env import MujocoEnv

    return MujocoEnv
