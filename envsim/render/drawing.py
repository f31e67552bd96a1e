"""Pictures and GIFs of episodes, drawn without a display."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from envsim.config.task import Task
from envsim.episodes import Frame
from envsim.files import write_atomically
from envsim.geometry.convex import Convex
from envsim.state import Robots
from envsim.terms.observations import observation_layout

SUPERSAMPLING = 2
MAX_FRAMES = 150  # longer episodes skip steps
FRAME_MS, LAST_FRAME_MS = 40, 1200
HEADER = 0.07  # of the picture's width
MARGIN = 0.02
ARROW_LENGTH = 0.13  # m, at full action

PAPER, FLOOR, GRID, INK = "#ffffff", "#f7f8fa", "#e9ecf1", "#2b3340"
GOAL_FILL, GOAL = "#cdeed8", "#1e9e57"
PAYLOAD, PAYLOAD_EDGE, PAYLOAD_TRAIL = "#f6a33c", "#a85f0a", "#f3c58c"
AGENT, AGENT_TRAIL, DEAD, ARROW = "#1f63d6", "#b5cbf2", "#9aa1ad", "#d63a3a"
OBSTACLE, OBSTACLE_EDGE = "#8b94a3", "#4d5666"
RAY, HIT = "#e6def6", "#8250df"

Point = tuple[float, float]


class Painter:
    """Draws one episode, in metres. Trails grow on a backdrop, so a frame costs the same however late it is."""

    def __init__(self, task: Task, arena: float, frames: Sequence[Frame], title: str, lidar: bool, width: int) -> None:
        self._task, self._frames, self._title = task, frames, title
        self._ranges = observation_layout(task).get("ranges") if lidar else None
        self._width, self._wall = width * SUPERSAMPLING, arena / 2
        self._scale = self._width * (1 - 2 * MARGIN) / arena  # pixels per metre
        self._centre = self._width / 2, self._width * (0.5 + HEADER - MARGIN)
        self._line = max(2, round(self._width / 480))
        self._font = ImageFont.load_default(self._width * 0.036)
        self._backdrop, self._trailed = self._floor(), 0

    def paint(self, index: int) -> Image.Image:
        """Frames must be asked for in order."""
        self._extend_trails(index)
        picture, frame = self._backdrop.copy(), self._frames[index]
        draw = ImageDraw.Draw(picture)
        if self._ranges:
            self._lidar_fan(draw, frame)
        self._body(draw, frame.state.obstacles_in_world(), OBSTACLE, OBSTACLE_EDGE)
        self._body(draw, frame.state.payload_in_world(), PAYLOAD, PAYLOAD_EDGE)
        self._agents(draw, frame)
        self._caption(draw, index)
        return picture.reduce(SUPERSAMPLING)

    def ghost(self, index: int) -> None:
        """Leaves the payload's pose at one step on the backdrop."""
        self._body(ImageDraw.Draw(self._backdrop), self._frames[index].state.payload_in_world(), FLOOR, PAYLOAD_TRAIL)

    def _pixel(self, point: Sequence[float]) -> Point:
        return self._centre[0] + point[0] * self._scale, self._centre[1] - point[1] * self._scale

    def _floor(self) -> Image.Image:
        picture = Image.new("RGB", (self._width, round(self._width * (1 + HEADER - MARGIN))), PAPER)
        draw, wall, state = ImageDraw.Draw(picture), self._wall, self._frames[0].state
        arena = self._pixel((-wall, wall)), self._pixel((wall, -wall))
        draw.rectangle(arena, FLOOR)
        for line in np.arange(-math.floor(2 * wall), 2 * wall) / 2:  # every half metre
            draw.line([self._pixel((line, -wall)), self._pixel((line, wall))], GRID, self._line)
            draw.line([self._pixel((-wall, line)), self._pixel((wall, line))], GRID, self._line)
        goal = state.goal_pos[0].tolist()
        draw.circle(self._pixel(goal), self._task.goal.radius * self._scale, GOAL_FILL, GOAL, self._line)
        if self._task.goal.heading is not None:  # show the payload as it should lie
            pose = torch.cat([state.goal[:2], state.payload[2:4], state.goal[2:], state.payload[5:]])
            self._body(draw, state._replace(payload=pose).payload_in_world(), GOAL_FILL, GOAL)
        draw.rectangle(arena, outline=INK, width=self._line)
        return picture

    def _extend_trails(self, index: int) -> None:
        draw, states = (
            ImageDraw.Draw(self._backdrop),
            [frame.state for frame in self._frames[self._trailed : index + 1]],
        )
        for path in torch.stack([state.agent_pos[0] for state in states], 1).tolist():
            draw.line([self._pixel(point) for point in path], AGENT_TRAIL, self._line, "curve")
        draw.line([self._pixel(state.payload_pos[0].tolist()) for state in states], PAYLOAD, 2 * self._line, "curve")
        self._trailed = index

    def _body(self, draw: ImageDraw.ImageDraw, shape: Convex, fill: str, edge: str) -> None:
        """Edges first and fills over them, so that the parts of a union show one outline."""
        polygons = shape.corner.stack(-1)[:, :, 0].transpose(0, 1).tolist()
        parts = [
            ([self._pixel(p) for p in part], r) for part, r in zip(polygons, shape.radius[:, 0].tolist(), strict=True)
        ]
        for colour, grown in ((edge, self._line), (fill, 0)):
            for corners, radius in parts:
                if radius:
                    draw.circle(corners[0], radius * self._scale + grown, colour)
                elif grown:
                    draw.line([*corners, *corners[:2]], colour, 2 * grown + 1, "curve")
                else:
                    draw.polygon(corners, colour)

    def _lidar_fan(self, draw: ImageDraw.ImageDraw, frame: Frame) -> None:
        """Of the first agent. Rays that hit nothing are cut at the walls."""
        origin, ranges = frame.state.agent_pos[0, 0].cpu().numpy(), frame.obs[0, self._ranges].cpu().numpy()
        angles = np.linspace(0, 2 * np.pi, len(ranges), endpoint=False)
        rays = np.stack([np.cos(angles), np.sin(angles)], 1)
        to_walls = ((self._wall - origin * np.sign(rays)) / np.maximum(np.abs(rays), 1e-9)).min(1)
        ends = origin + rays * np.minimum(ranges, to_walls)[:, None]
        for end, hit in sorted(
            zip(ends.tolist(), ranges < self._task.lidar.range, strict=True), key=lambda ray: ray[1]
        ):
            draw.line([self._pixel(origin.tolist()), self._pixel(end)], HIT if hit else RAY, self._line // 2)
            if hit:
                draw.circle(self._pixel(end), 1.5 * self._line, HIT)

    def _agents(self, draw: ImageDraw.ImageDraw, frame: Frame) -> None:
        radius = max(self._task.agents.radius * self._scale, 2 * self._line)
        state = frame.state
        centres, alive = [self._pixel(point) for point in state.agent_pos[0].tolist()], state.alive[0].tolist()
        for centre, (x, y), is_alive in zip(centres, frame.actions.clamp(-1, 1).tolist(), alive, strict=True):
            if is_alive and math.hypot(x, y) > 0.1:
                self._arrow(draw, centre, math.atan2(-y, x), radius + math.hypot(x, y) * ARROW_LENGTH * self._scale)
        headings = Robots(*state.robots).heading[:, 0].tolist()
        for centre, heading, is_alive in zip(centres, headings, alive, strict=True):
            draw.circle(centre, radius, AGENT if is_alive else DEAD)
            if self._task.agents.drive == "differential":
                draw.line([centre, _towards(centre, -heading, radius)], PAPER, self._line)

    def _arrow(self, draw: ImageDraw.ImageDraw, start: Point, angle: float, length: float) -> None:
        tip, head = _towards(start, angle, length), 5 * self._line
        draw.line([start, _towards(start, angle, length - head / 2)], ARROW, self._line)
        draw.polygon([tip, _towards(tip, angle + 2.7, head), _towards(tip, angle - 2.7, head)], ARROW)

    def _caption(self, draw: ImageDraw.ImageDraw, index: int) -> None:
        counter, colour = f"step {index}", INK
        if self._frames[index].state.reward_sums[0, 0]:
            counter, colour = f"delivered in {index} steps", GOAL
        elif index == self._task.max_steps:
            counter, colour = f"timed out at {index}", ARROW
        y, margin = self._width * HEADER / 2, self._width * MARGIN
        draw.text((margin, y), self._title, INK, self._font, "lm")
        draw.text((self._width - margin, y), counter, colour, self._font, "rm")


def _towards(start: Point, angle: float, distance: float) -> Point:
    return start[0] + distance * math.cos(angle), start[1] + distance * math.sin(angle)


def shown_steps(count: int) -> list[int]:
    """Which of `count` frames a GIF shows: evenly spaced, and always the last."""
    return [*range(0, count - 1, math.ceil(count / MAX_FRAMES)), count - 1]


def write_gif(path: Path, pictures: Sequence[Image.Image]) -> None:
    """One palette for all frames, so that nothing flickers and only what moves is stored."""
    samples = [np.asarray(pictures[index]) for index in (0, len(pictures) // 2, -1)]
    palette = Image.fromarray(np.concatenate(samples)).quantize(255, Image.Quantize.MEDIANCUT)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    buffer, durations = io.BytesIO(), [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    write_atomically(path, buffer.getvalue())
