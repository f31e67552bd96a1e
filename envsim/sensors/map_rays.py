"""Exact rays on a map. Each jumps from one free rectangle of `maps.rectangles` to the next, until it is in a wall.

Most need two or three jumps, whatever the map's size. The few that graze a wall go on in a batch of their own.
A jump must wait for its look-up, so the four quadrants of a scan are worked on in turns, and their waits overlap.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from envsim.compile.hints import Table, at_least_negative, look_up, materialise, repeat
from envsim.compile.torch_internals import tree_map
from envsim.geometry.floor_plan import Walls
from envsim.geometry.vec import Vec
from envsim.maps.rectangles import SIDE_BITS

FIRST_JUMPS = 4
JUMPS_PER_ROUND = 4  # after the first
LEAST_COMPONENT = 2e-5  # of a direction, which keeps its slope times any count of cells within an int32
LANES = 8  # a quadrant's rays are padded to a multiple, since AVX2 is slow with part of a vector
PLACES = 1024  # for a cell's row, where a float holds column and row after the first jumps


class MapHits(NamedTuple):
    """Rays are counted in quarters of the angle between two, so that any count of them divides into quadrants."""

    ranges: Tensor  # [quadrants, agents, envs, rays in each] in m
    first_ray: Tensor  # [agents, envs]: quarters from +x to ray 0

    def of(self, ray: Tensor, rays: int) -> Tensor:
        """The ranges [agents, some, envs] of the rays with these indices, [some, 1]."""
        (_, agents, envs, each), angle = self.ranges.shape, 4 * ray + self.first_ray[:, None]
        quadrant = ((angle.float() + 0.5) * (1 / rays)).int()
        agent, env = (torch.arange(count, dtype=torch.int32, device=ray.device) for count in (agents, envs))
        scan = ((quadrant & 3) * agents + agent[:, None, None]) * envs + env
        index = materialise(scan * each + ((angle - quadrant * rays) >> 2))
        return materialise(look_up(self.ranges.flatten(), index))


class _Start(NamedTuple):
    """Of the rays in one quadrant, turned to be the first. Lengths are in cells, from the corner of their first."""

    origin: Vec
    turn: Vec  # from the quadrant's edge to its first ray
    first_cell: Tensor  # index in the table
    rows: Tensor  # of the turned map


class _Ray(NamedTuple):
    start: _Start
    direction: Vec
    rectangles: Table
    range_squared: Tensor


class _Progress(NamedTuple):
    cell: Vec  # whole numbers
    is_under_way: Tensor  # above 0 unless the last look-up found a wall or the end of the range


def cast_on_map(walls: Walls, origin: Vec, heading: Tensor, directions: Vec, range_: Tensor) -> MapHits:
    """`directions`, [rays], are spread evenly from the `heading`. A ray with no hit reads more than the range."""
    plan, rays = walls.plan, len(directions.x)
    turns = heading * (1 / (2 * math.pi))
    quarters = materialise((turns - turns.floor()).nan_to_num() * (4 * rays))
    starts = [_start(walls, origin, quarters, rays, quadrant) for quadrant in range(4)]
    padded = torch.arange(LANES * math.ceil(rays / 4 / LANES), device=heading.device).clamp(max=math.ceil(rays / 4) - 1)
    fan, rectangles = directions[padded].materialise(), Table(walls.rectangles.flatten())
    range_squared = materialise((range_ * plan.cells_per_metre + 1.5).square().int())

    def aimed(start: _Start, direction: Vec) -> _Ray:
        x, y = (axis.relu() + LEAST_COMPONENT for axis in direction.rotate(start.turn))
        return _Ray(start, Vec(x, y), rectangles, range_squared)

    fans = [aimed(tree_map(lambda field: field[..., None], start), fan) for start in starts]
    ends = [_first_jump(ray) for ray in fans]
    for _ in range(FIRST_JUMPS - 1):
        ends = [_jump(progress, ray) for progress, ray in zip(ends, fans, strict=True)]
    ranges = torch.stack([_range_or_cell(*each, plan.cell) for each in zip(ends, fans, strict=True)])
    ranges = materialise(ranges).flatten()

    left = at_least_negative(ranges.view(4, -1))
    scan, ray = left // len(fan.x), left % len(fan.x)
    grazing = aimed(tree_map(lambda *rows: torch.stack(rows).flatten()[scan], *starts), fan[ray])
    packed = (-1 - ranges[left]).relu().int()
    progress = _Progress(Vec(packed // PLACES, packed % PLACES), torch.ones_like(packed))
    rounds = walls.most_cells // JUMPS_PER_ROUND
    progress = repeat(_round, rounds, progress, grazing, unfinished=lambda now: now.is_under_way > 0)
    found = _distance(progress.cell, grazing) * plan.cell
    ranges = ranges.index_put((left,), torch.where(ranges[left] < 0, found, ranges[left]))
    return MapHits(ranges.view(4, *heading.shape, -1), materialise(quarters.int()))


def _start(walls: Walls, origin: Vec, quarters: Tensor, rays: int, quadrant: int) -> _Start:
    at, size = walls.plan.in_cells(origin), walls.plan.size
    for _ in range(quadrant):
        at, size = Vec(at.y, (size.x - at.x).relu()), Vec(size.y, size.x)
    cell, rows = Vec(at.x.floor(), at.y.floor()), size.y.int()
    first_cell = (quadrant * size.x + cell.x).int() * rows + cell.y.int()
    offset = ((quarters.int() - quadrant * rays) & 3) + (quarters - quarters.floor())
    turn = Vec.at_angle(offset * (math.pi / 2 / rays))
    return _Start((at - cell).materialise(), turn.materialise(), materialise(first_cell), rows.expand_as(first_cell))


def _first_jump(ray: _Ray) -> _Progress:
    """Its look-up serves the whole quadrant."""
    zero = torch.zeros_like(ray.start.first_cell)
    return _cross(Vec(zero, zero), materialise(look_up(ray.rectangles.entries, ray.start.first_cell)), ray)


def _round(now: _Progress, ray: _Ray) -> _Progress:
    for _ in range(JUMPS_PER_ROUND):
        now = _jump(now, ray)
    return now


def _jump(now: _Progress, ray: _Ray) -> _Progress:
    index = ray.start.first_cell + now.cell.x * ray.start.rows + now.cell.y
    # Beyond its range, a ray looks up the table's first cell, which is a wall and is in the cache.
    return _cross(now.cell, materialise(look_up(ray.rectangles.entries, index & _in_range(now.cell, ray))), ray)


def _cross(cell: Vec, rectangle: Tensor, ray: _Ray) -> _Progress:
    """To the cell in which the ray leaves the rectangle. It steps over one edge, never a corner, so no wall leaks."""
    origin, direction = ray.start.origin, ray.direction
    end = cell + Vec(rectangle & (2**SIDE_BITS - 1), rectangle >> SIDE_BITS)
    x_at_top = origin.x + (end.y.float() - origin.y) * (direction.x / direction.y)
    y_at_right = origin.y + (end.x.float() - origin.x) * (direction.y / direction.x)
    x = materialise(x_at_top.int().minimum(end.x).maximum(cell.x))
    leaves_by_top = (x - end.x) >> 31  # all bits set
    y = y_at_right.int().minimum(end.y - 1).maximum(cell.y).maximum(end.y & leaves_by_top)
    return _Progress(Vec(x, materialise(y)), rectangle)


def _in_range(cell: Vec, ray: _Ray) -> Tensor:
    """All bits set, or none."""
    return (cell.dot(cell) - ray.range_squared) >> 31


def _distance(cell: Vec, ray: _Ray) -> Tensor:
    """At which the ray enters the cell."""
    along_x, along_y = (
        (edge.float() - origin) / direction
        for edge, origin, direction in zip(cell, ray.start.origin, ray.direction, strict=True)
    )
    return torch.where(along_x > along_y, along_x, along_y).relu()


def _range_or_cell(now: _Progress, ray: _Ray, cell_side: Tensor) -> Tensor:
    """A ray that is still under way gives its cell, as a negative number."""
    packed = -1 - (now.cell.x * PLACES + now.cell.y).float()
    goes_on = (now.is_under_way & _in_range(now.cell, ray)) > 0
    return torch.where(goes_on, packed, _distance(now.cell, ray) * cell_side)
