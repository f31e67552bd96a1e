"""Episodes on unseen layouts, as films and pictures."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from envsim.config.task import Arena, Task
from envsim.env import Env
from envsim.episodes import Frame, record
from envsim.maps.grid import Grid
from envsim.policy import Policy
from envsim.render.drawing import Painter
from envsim.render.films import check_format, samples_of, shown_steps, write_film
from envsim.rng import derive_seed

WIDTH, PANEL_WIDTH = 560, 360  # pixels
PANELS_PER_ROW = 4
GHOSTS = 5  # earlier poses of the payload in a still picture


class Panel(NamedTuple):
    title: str
    task: Task
    policy: Policy


def render(
    task: Task, policy: Policy, path: Path, seed: int = 0, lidar: bool = False, simulator: type[Env] = Env
) -> None:
    check_format(path)
    arena, frames = _record(task, policy, seed, simulator)
    title = "1 agent" if task.agents.count == 1 else f"{task.agents.count} agents"
    painter, sampler = (Painter(task, arena, frames, title, lidar, WIDTH) for _ in range(2))
    steps = shown_steps(len(frames))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_film(path, map(painter.paint, steps), [sampler.paint(step) for step in samples_of(steps)])


def render_side_by_side(panels: Sequence[Panel], still: Path, moving: Path, seed: int = 0) -> None:
    """The panels on the same layout and the same clock: as a picture of their whole paths, and as a GIF."""
    episodes = [_record(panel.task, panel.policy, seed) for panel in panels]
    steps, ends, films = shown_steps(max(len(frames) for _, frames in episodes)), [], []
    for panel, (arena, frames) in zip(panels, episodes, strict=True):
        last = len(frames) - 1
        painter, sketcher = (Painter(panel.task, arena, frames, panel.title, False, PANEL_WIDTH) for _ in range(2))
        painted = {step: painter.paint(step) for step in sorted({min(step, last) for step in steps})}
        films.append([painted[min(step, last)] for step in steps])
        for ghost in range(GHOSTS):
            sketcher.ghost(ghost * last // GHOSTS)
        ends.append(sketcher.paint(last))
    _tiled(ends).save(still)
    moments = list(zip(*films, strict=True))
    write_film(moving, map(_tiled, moments), [_tiled(pictures) for pictures in samples_of(moments)])


def _record(task: Task, policy: Policy, seed: int, simulator: type[Env] = Env) -> tuple[Arena | Grid, list[Frame]]:
    """The arena or the map, and the frames. One env is never worth a wait for the compiler."""
    env = simulator(task, 1, derive_seed(seed, "pictures"), compile="cached")
    return env.grid if task.map else env.arena, record(env, policy)


def _tiled(pictures: Sequence[Image.Image]) -> Image.Image:
    (width, height), columns = pictures[0].size, min(len(pictures), PANELS_PER_ROW)
    sheet = Image.new("RGB", (columns * width, math.ceil(len(pictures) / columns) * height), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet
