"""Scripted pushes, against pymunk with floor friction built from many small patches."""

import math

import numpy as np
import pymunk
import pytest
import shapely

from tests.scenes import SHAPES, drive, outline, scene

STEPS, SUBSTEPS, CELL = 25, 50, 0.025
CREEP = 1e-3  # m/s, below which the friction of a patch fades out
MASS, FRICTION, FORCE = 3, 1.25, 0.9
# Per step, drag keeps 3/4 of a velocity, and 1 N on 1 kg settles at 0.375 m/s. Forces are scaled to agree.
DRAG_RATE = -math.log(0.75) / 0.1
GAIN = 0.375 * DRAG_RATE


def pymunk_pose(shape, angle, agents, direction):
    space = pymunk.Space()
    space.damping, space.iterations, space.collision_slop = math.exp(-DRAG_RATE), 30, 1e-4
    ticks = np.arange(-0.3, 0.3, CELL)
    cells = shapely.intersection([shapely.box(x, y, x + CELL, y + CELL) for x in ticks for y in ticks], outline(shape))
    patches = [
        (cell.area / outline(shape).area, (cell.centroid.x, cell.centroid.y)) for cell in cells if cell.area > 1e-9
    ]

    body = pymunk.Body(MASS, MASS * sum(share * (x * x + y * y + CELL**2 / 6) for share, (x, y) in patches))
    body.angle = angle
    if shape == "disc":
        colliders = [pymunk.Circle(body, 0.15)]
    else:
        triangles = shapely.constrained_delaunay_triangles(outline(shape)).geoms
        convex = [outline(shape)] if outline(shape).equals(outline(shape).convex_hull) else triangles
        colliders = [pymunk.Poly(body, list(part.exterior.coords)[:-1]) for part in convex]
    space.add(body)
    shares, points = (np.array(column) for column in zip(*patches, strict=True))

    pushers = [pymunk.Body(1, math.inf) for _ in agents]
    for pusher, position in zip(pushers, agents, strict=True):
        pusher.position = position
        colliders.append(pymunk.Circle(pusher, 0.02))
    for collider in colliders:
        collider.friction = math.sqrt(0.3)  # pymunk multiplies the two
    space.add(*pushers, *colliders)
    for _ in range(STEPS * SUBSTEPS):
        for pusher in pushers:
            pusher.force = tuple(FORCE * GAIN * axis for axis in direction)
        arms = (points @ [1, 1j]) * np.exp(1j * body.angle)
        slips = complex(*body.velocity) + 1j * arms * body.angular_velocity
        rubs = -FRICTION * GAIN * shares * slips / np.maximum(np.abs(slips), CREEP)
        body.force, body.torque = (rubs.real.sum(), rubs.imag.sum()), (arms.conj() * rubs).imag.sum()
        space.step(0.1 / SUBSTEPS)
    return np.array(body.position), body.angle


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("offset", "angle", "course"), [(0, 0, 0), (0.02, 0, 0), (-0.03, 0.15, 0), (0.01, 0, 0.15)])
def test_final_pose_agrees_with_pymunk(shape, offset, angle, course):
    # Three agents abreast come at the long side.
    angle += {"T": math.pi / 2, "disc": 0}.get(shape, -math.pi / 2)
    agents, direction = [(-0.22, offset + y) for y in (-0.045, 0, 0.045)], (math.cos(course), math.sin(course))
    env = scene("floor", agents, angle=angle, changes={"payload.shape": shape, "agents.capacity": FORCE})
    ours = drive(env, direction, STEPS).final_state

    position, turned = pymunk_pose(shape, angle, agents, direction)
    travelled = np.linalg.norm(position)
    assert travelled > 0.05
    assert np.linalg.norm(ours.payload_pos[0].numpy() - position) < 0.05 * travelled
    assert abs(math.degrees(ours.payload_angle[0] - turned)) < 5
