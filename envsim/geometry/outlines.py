"""Payload outlines, and the mass properties that follow from them. Plain Python: this runs once per task."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Point = tuple[float, float]
Polygon = tuple[Point, ...]


def rectangle(left: float, bottom: float, right: float, top: float) -> Polygon:
    return (left, bottom), (right, bottom), (right, top), (left, top)


PATCH_GRID = 4
NAMED_SIZE = 0.3  # m
# Bars overlap at the joints, so that no seam lies across an outer face.
NAMED: dict[str, tuple[Polygon, ...]] = {
    "disc": (),
    "square": (rectangle(0, 0, 0.3, 0.3),),
    "rectangle": (rectangle(0, 0, 0.3, 0.15),),
    "triangle": (((0, 0), (0.3, 0), (0.15, 0.15 * math.sqrt(3))),),
    "l": (rectangle(0, 0, 0.3, 0.1), rectangle(0, 0, 0.1, 0.3)),
    "t": (rectangle(0, 0.2, 0.3, 0.3), rectangle(0.1, 0, 0.2, 0.3)),
    "u": (rectangle(0, 0, 0.3, 0.1), rectangle(0, 0, 0.1, 0.3), rectangle(0.2, 0, 0.3, 0.3)),
}


@dataclass(frozen=True)
class Outline:
    """A shape about its centroid, scaled to size 1: a disc, or a union of convex parts."""

    parts: tuple[Polygon, ...]  # anticlockwise; none for a disc
    drawn_size: float  # m, before scaling
    area: float
    gyration: float  # root mean square distance of the area from the centroid
    mean_radius: float  # mean of that distance: the lever arm of floor friction
    bounding_radius: float  # greatest distance
    width: float  # narrowest extent, in any direction
    patches: tuple[tuple[float, float, float, float], ...]  # of its footprint: x, y, share of the area, blur


def disc(diameter: float) -> Outline:
    rim = tuple((math.cos(k * math.pi / 16) / 2, math.sin(k * math.pi / 16) / 2) for k in range(32))
    return Outline((), diameter, math.pi / 4, math.sqrt(1 / 8), 1 / 3, 0.5, 1.0, _patches([rim], 1 / 3))


def union(polygons: Sequence[Polygon]) -> Outline:
    """The outline of convex polygons that may overlap."""
    parts = [anticlockwise_convex(polygon) for polygon in polygons]
    xs, ys = zip(*itertools.chain(*parts), strict=True)
    size = max(max(xs) - min(xs), max(ys) - min(ys))
    area, moment_x, moment_y, _, _ = _union_integrals(parts)
    centred = tuple(tuple(((x - moment_x / area) / size, (y - moment_y / area) / size) for x, y in p) for p in parts)
    area, _, _, squared_distance, distance = _union_integrals(centred)
    corners = list(itertools.chain(*centred))
    return Outline(
        parts=centred,
        drawn_size=size,
        area=area,
        gyration=math.sqrt(squared_distance / area),
        mean_radius=distance / area,
        bounding_radius=max(math.hypot(*corner) for corner in corners),
        width=_width(corners),
        patches=_patches(centred, distance / area),
    )


def edges(polygon: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    return zip(polygon, [*polygon[1:], *polygon[:1]], strict=True)


def anticlockwise_convex(polygon: Polygon) -> Polygon:
    """Accepts either direction and a repeated first corner. Refuses anything that is not convex."""
    corners = tuple(a for a, b in edges(polygon) if a != b)
    for (a, b), (c, d) in itertools.combinations(edges(corners), 2):
        if _side(a, b, c) * _side(a, b, d) < 0 and _side(c, d, a) * _side(c, d, b) < 0:
            raise ValueError(f"the polygon crosses itself: edge {a}-{b} meets edge {c}-{d}")
    twice_area = _twice_area(corners)
    if abs(twice_area) < 1e-12:
        raise ValueError("the polygon has no area")
    corners = corners if twice_area > 0 else corners[::-1]
    if any(_side(a, b, corner) < -1e-9 * abs(twice_area) for a, b in edges(corners) for corner in corners):
        raise ValueError("the polygon is not convex; give it as convex 'parts'")
    return corners


def _twice_area(polygon: Polygon) -> float:
    """Positive if anticlockwise."""
    return sum(_side((0, 0), a, b) for a, b in edges(polygon))


def _side(a: Point, b: Point, point: Point) -> float:
    """Twice the signed area of the triangle: positive with `point` left of a to b."""
    return (b[0] - a[0]) * (point[1] - a[1]) - (b[1] - a[1]) * (point[0] - a[0])


def _patches(parts: Sequence[Polygon], mean_radius: float) -> tuple[tuple[float, float, float, float], ...]:
    """Cuts the shape along a grid, for floor friction to act on each piece.

    A spinning piece rubs even where its centre stands still. The blur, a length, stands for that, and is chosen so
    that a pure spin meets exactly the torque that it should.
    """
    xs, ys = zip(*itertools.chain(*parts), strict=True)
    columns, rows = ([min(v) + (max(v) - min(v)) * k / PATCH_GRID for k in range(PATCH_GRID + 1)] for v in (xs, ys))
    pieces = []
    for (left, right), (bottom, top) in itertools.product(itertools.pairwise(columns), itertools.pairwise(rows)):
        inside = [_intersection(part, rectangle(left, bottom, right, top)) for part in parts]
        area, x, y, _, _ = _union_integrals([piece for piece in inside if abs(_twice_area(piece)) > 1e-12])
        pieces.append((x / area, y / area, area) if area > 1e-9 else (0.0, 0.0, 0.0))
    total, blur = sum(area for _, _, area in pieces), 0.0
    for halving in range(1, 30):
        tried = blur + 0.5**halving
        blur = tried if sum(area * math.hypot(x, y, tried) for x, y, area in pieces) < mean_radius * total else blur
    return tuple((x, y, area / total, blur) for x, y, area in pieces)


def _width(corners: Sequence[Point]) -> float:
    def extent(a: Point, b: Point) -> float:
        sides = [_side(a, b, corner) for corner in corners]
        return (max(sides) - min(sides)) / math.dist(a, b)

    return min(extent(a, b) for a, b in itertools.combinations(corners, 2) if a != b)


def _intersection(polygon: Polygon, window: Polygon) -> Polygon:
    for a, b in edges(window):
        kept = []
        for p, q in edges(polygon):
            p_side, q_side = _side(a, b, p), _side(a, b, q)
            if p_side >= 0:
                kept.append(p)
            if p_side * q_side < 0:
                t = p_side / (p_side - q_side)
                kept.append((p[0] + t * (q[0] - p[0]), p[1] + t * (q[1] - p[1])))
        polygon = tuple(kept)
    return polygon


def _union_integrals(parts: Sequence[Polygon]) -> list[float]:
    """Integrals of 1, x, y, r^2 and r over the union, by inclusion and exclusion."""
    pieces: list[tuple[int, Polygon]] = []
    for part in parts:
        pieces += [(1, part), *((-sign, _intersection(piece, part)) for sign, piece in pieces)]
    terms = [[sign * value for value in _triangle_integrals(a, b)] for sign, piece in pieces for a, b in edges(piece)]
    return [sum(column) for column in zip([0.0] * 5, *terms, strict=True)]


def _triangle_integrals(a: Point, b: Point) -> tuple[float, ...]:
    """The same integrals, signed, over the triangle of the origin, a and b."""
    area = _side((0, 0), a, b) / 2
    if abs(area) < 1e-15:
        return (0.0,) * 5
    length, ra, rb = math.dist(a, b), math.hypot(*a), math.hypot(*b)
    a_dot_b = a[0] * b[0] + a[1] * b[1]
    height = 2 * abs(area) / length
    start, end = (a_dot_b - ra**2) / length, (rb**2 - a_dot_b) / length  # along the edge, from the height's foot
    r_along_edge = (end * rb - start * ra + height**2 * (math.asinh(end / height) - math.asinh(start / height))) / 2
    means = 1, (a[0] + b[0]) / 3, (a[1] + b[1]) / 3, (ra**2 + a_dot_b + rb**2) / 6, 2 / 3 * r_along_edge / length
    return tuple(area * mean for mean in means)
