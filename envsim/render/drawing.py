"""Draws the frames of an episode."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from envsim.config.task import Arena, Task
from envsim.episodes import Frame
from envsim.geometry.bodies import Bodies
from envsim.geometry.vec import Vec
from envsim.maps.grid import Grid
from envsim.render.fonts import runs_of
from envsim.render.maps import part_in_use, wall_mask
from envsim.sensors.scan_rate import at_last_scan
from envsim.terms.observations import observation_layout
from envsim.world import ray_directions

SUPERSAMPLING = 2
HEADER = 0.07  # of the picture's width
MARGIN = 0.02
ARROW_LENGTH = 0.13  # m, at full action

PAPER, FLOOR, GRID, INK = "#ffffff", "#f7f8fa", "#e9ecf1", "#2b3340"
GOAL_FILL, GOAL = "#cdeed8", "#1e9e57"
PAYLOAD, PAYLOAD_EDGE, PAYLOAD_TRAIL = "#f6a33c", "#a85f0a", "#f3c58c"
AGENT, AGENT_TRAIL, DEAD, ARROW = "#1f63d6", "#b5cbf2", "#9aa1ad", "#d63a3a"
OBSTACLE, OBSTACLE_EDGE = "#8b94a3", "#4d5666"
WALL = "#5b6575"
RAY, HIT = "#e6def6", "#8250df"

Point = tuple[float, float]


class Painter:
    """Draws one episode, in metres. Trails grow on a backdrop, so a frame costs the same however late it is."""

    def __init__(
        self, task: Task, floor: Arena | Grid, frames: Sequence[Frame], title: str, lidar: bool, width: int
    ) -> None:
        self._task, self._frames = task, frames
        self._ranges = observation_layout(task).get("ranges") if lidar else None
        self._width, self._grid = width * SUPERSAMPLING, floor if isinstance(floor, Grid) else None
        self._view = part_in_use(floor, frames) if isinstance(floor, Grid) else np.outer([-0.5, 0.5], floor)
        (across, deep), (x, y) = self._view[1] - self._view[0], self._view.mean(0)
        # Pixels per metre. A deep arena gets a picture that is at most half again as high as it is wide.
        self._scale = self._width * (1 - 2 * MARGIN) / max(across, deep / 1.5)
        self._height = round(self._width * (HEADER + MARGIN) + deep * self._scale)
        self._origin = self._width / 2 - x * self._scale, self._width * HEADER + (deep / 2 + y) * self._scale
        self._rays = ray_directions(task.lidar.rays).stack(-1).numpy()
        self._line = max(2, round(self._width / 480))
        self._font = ImageFont.load_default(self._width * 0.036)
        self._title = runs_of(title, self._width * 0.036)
        self._backdrop, self._trailed = self._floor(), 0

    def paint(self, index: int) -> Image.Image:
        """Frames must be asked for in order."""
        self._extend_trails(index)
        picture, frame = self._backdrop.copy(), self._frames[index]
        draw = ImageDraw.Draw(picture)
        if self._ranges:
            self._lidar_fan(draw, frame)
        if "obstacles" in frame.state:
            self._body(draw, frame.state.obstacle_bodies(), OBSTACLE, OBSTACLE_EDGE)
        self._body(draw, frame.state.payload_bodies(), PAYLOAD, PAYLOAD_EDGE)
        self._agents(draw, frame)
        self._caption(draw, index)
        return picture.reduce(SUPERSAMPLING)

    def ghost(self, index: int) -> None:
        """Leaves the payload's pose at one step on the backdrop."""
        self._body(ImageDraw.Draw(self._backdrop), self._frames[index].state.payload_bodies(), FLOOR, PAYLOAD_TRAIL)

    def _pixel(self, point: Sequence[float]) -> Point:
        return self._origin[0] + point[0] * self._scale, self._origin[1] - point[1] * self._scale

    def _floor(self) -> Image.Image:
        picture = Image.new("RGB", (self._width, self._height), PAPER)
        draw, ((left, bottom), (right, top)), state = ImageDraw.Draw(picture), self._view, self._frames[0].state
        arena = self._pixel((left, top)), self._pixel((right, bottom))
        draw.rectangle(arena, FLOOR)
        spacing = 1.0 if self._grid else 0.5  # m
        for x in np.arange(math.ceil(left / spacing), right / spacing) * spacing:
            draw.line([self._pixel((x, bottom)), self._pixel((x, top))], GRID, self._line)
        for y in np.arange(math.ceil(bottom / spacing), top / spacing) * spacing:
            draw.line([self._pixel((left, y)), self._pixel((right, y))], GRID, self._line)
        if self._grid:
            (x, y), (far_x, far_y) = np.round(arena).astype(int).tolist()
            picture.paste(WALL, (x, y), wall_mask(self._grid, self._view, (far_x - x, far_y - y)))
            route = state.route.points.stack(-1)[:, 0].tolist()
            draw.line([self._pixel(point) for point in route], GOAL_FILL, 3 * self._line, "curve")
        goal = state.goal_pos[0].tolist()
        draw.circle(self._pixel(goal), self._task.goal.radius * self._scale, GOAL_FILL, GOAL, self._line)
        if self._task.goal.heading is not None:  # show the payload as it should lie
            posed = state.payload_bodies()._replace(
                position=state.goals.position, axis=Vec.at_angle(state.goals.heading)
            )
            self._body(draw, posed, GOAL_FILL, GOAL)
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

    def _body(self, draw: ImageDraw.ImageDraw, bodies: Bodies, fill: str, edge: str) -> None:
        """Edges first and fills over them, so that the parts of a union show one outline."""
        parts = [([self._pixel(corner) for corner in part], radius) for part, radius in bodies.listed_parts()]
        for colour, grown in ((edge, self._line), (fill, 0)):
            for corners, radius in parts:
                if radius:
                    draw.circle(corners[0], radius * self._scale + grown, colour)
                elif grown:
                    draw.line([*corners, *corners[:2]], colour, 2 * grown + 1, "curve")
                else:
                    draw.polygon(corners, colour)

    def _lidar_fan(self, draw: ImageDraw.ImageDraw, frame: Frame) -> None:
        """Of the first agent. Rays that hit nothing are cut at the edge of the view."""
        state, rays = at_last_scan(frame.state), self._rays
        origin, ranges = state.agent_pos[0, 0].cpu().numpy(), frame.obs[0, self._ranges].cpu().numpy()
        if self._task.has_twist_drive:
            cos, sin = Vec.at_angle(state.wheels.heading[0, 0]).stack().tolist()
            origin, rays = (
                origin + state.scanners.mount[0, 0].item() * np.array([cos, sin]),
                rays @ [[cos, sin], [-sin, cos]],
            )
        gaps = np.where(rays > 0, self._view[1] - origin, origin - self._view[0])
        to_walls = (gaps / np.maximum(np.abs(rays), 1e-9)).min(1)
        ends = origin + rays * np.minimum(ranges, to_walls)[:, None]
        for end, hit in sorted(
            zip(ends.tolist(), ranges < self._task.lidar.range, strict=True), key=lambda ray: ray[1]
        ):
            draw.line([self._pixel(origin.tolist()), self._pixel(end)], HIT if hit else RAY, self._line // 2)
            if hit:
                draw.circle(self._pixel(end), 1.5 * self._line, HIT)

    def _agents(self, draw: ImageDraw.ImageDraw, frame: Frame) -> None:
        state = frame.state
        radii = (state.agent_radius[0] * self._scale).clamp(min=2 * self._line).tolist()
        centres, alive = [self._pixel(point) for point in state.agent_pos[0].tolist()], state.alive[0].tolist()
        for centre, radius, (x, y), is_alive in zip(
            centres, radii, frame.actions.clamp(-1, 1).tolist(), alive, strict=True
        ):
            if is_alive and math.hypot(x, y) > 0.1 and not self._task.has_twist_drive:
                self._arrow(draw, centre, math.atan2(-y, x), radius + math.hypot(x, y) * ARROW_LENGTH * self._scale)
        for index, (centre, radius, is_alive) in enumerate(zip(centres, radii, alive, strict=True)):
            draw.circle(centre, radius, AGENT if is_alive else DEAD)
            if "wheels" in state:
                draw.line([centre, _towards(centre, -state.agent_heading[0, index].item(), radius)], PAPER, self._line)

    def _arrow(self, draw: ImageDraw.ImageDraw, start: Point, angle: float, length: float) -> None:
        tip, head = _towards(start, angle, length), 5 * self._line
        draw.line([start, _towards(start, angle, length - head / 2)], ARROW, self._line)
        draw.polygon([tip, _towards(tip, angle + 2.7, head), _towards(tip, angle - 2.7, head)], ARROW)

    def _caption(self, draw: ImageDraw.ImageDraw, index: int) -> None:
        seconds = f"{index * self._task.dt:.0f} s" if self._task.has_twist_drive else None
        counter, colour = seconds or f"step {index}", INK
        if self._frames[index].state.success:
            counter, colour = f"delivered in {seconds or f'{index} steps'}", GOAL
        elif index == self._task.max_steps:
            counter, colour = f"timed out at {seconds or index}", ARROW
        y, margin = self._width * HEADER / 2, self._width * MARGIN
        x = margin
        for piece, font in self._title:
            draw.text((x, y), piece, INK, font, "lm")
            x += font.getlength(piece)
        draw.text((self._width - margin, y), counter, colour, self._font, "rm")


def _towards(start: Point, angle: float, distance: float) -> Point:
    return start[0] + distance * math.cos(angle), start[1] + distance * math.sin(angle)
