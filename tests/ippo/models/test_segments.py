import math

import pytest
import torch

from envsim.sensors.lidar import HIT_CLASSES
from ippo.models import scans, segments, surfaces
from tests.scenes import scene

LIMIT = 2.0
ANGLES = torch.arange(72) * math.radians(5)


def face(distance, half_width, bearing=0):
    """Ranges to a straight face whose normal has this bearing, in degrees."""
    angles = ANGLES - math.radians(bearing)
    is_hit = (angles.cos() > 0) & (distance * angles.tan().abs() < half_width)
    return torch.where(is_hit, distance / angles.cos(), LIMIT).clamp(max=LIMIT)


def disc(distance, radius, bearing):
    angles = ANGLES - math.radians(bearing)
    ranges = distance * angles.cos() - (radius**2 - (distance * angles.sin()).square()).sqrt()
    return torch.where(ranges > 0, ranges, LIMIT)


def nearest(*bodies):
    return torch.stack(bodies).amin(0)


def room(right, top, left, bottom):
    return nearest(*(face(gap, math.inf, 90 * side) for side, gap in enumerate([right, top, left, bottom])))


def bodies_in(ranges):
    return (segments.is_inside_hull(ranges, LIMIT) & (ranges < LIMIT)).nonzero().flatten().tolist()


def ends_in(ranges):
    first, last = segments.ends_of(ranges, segments.joins_next(ranges, torch.ones(72), LIMIT))
    return torch.cat([first.stack(-1), last.stack(-1)], -1)


@pytest.mark.parametrize("gaps", [(1, 1, 1, 1), (0.05, 0.05, 2.95, 2.95), (0.3, 1.5, 2.7, 1.5)], ids=str)
def test_no_wall_of_an_empty_room_is_a_body(gaps):
    ranges = room(*gaps)
    assert bodies_in(ranges) == []
    assert bodies_in(ranges + 0.01 * (-1) ** torch.arange(72) * (ranges < LIMIT)) == []


def test_a_lost_ray_does_not_turn_its_wall_into_a_body():
    ranges = room(1, 1, 1, 1)
    ranges[3] = LIMIT
    assert bodies_in(ranges) == []


def test_a_face_and_a_disc_stand_out_from_the_walls():
    # The face spans atan(0.2 / 0.5) = 21.8 degrees to either side, and the disc asin(0.1 / 0.5) = 11.5.
    ranges = nearest(room(1.2, 1, 1, 1), face(0.5, 0.2), disc(0.5, 0.1, 180))
    assert bodies_in(ranges) == [0, 1, 2, 3, 4, 34, 35, 36, 37, 38, 68, 69, 70, 71]


def test_the_hull_agrees_with_the_simulators_ray_classes():
    changes = {"lidar.sees_walls": True, "observation.ray_classes": True, "agents.radius": 0.1, "payload.size": 0.5}
    obs = scene("floor", [(-0.9, 0.2), (-0.8, -0.5), (-0.4, 0.8)], angle=0.4, changes=changes).observe()[0]
    for ranges, classes in zip(obs[:, 6:78], obs[:, 78:], strict=True):
        is_body = (classes > 0) & (classes != HIT_CLASSES.index("wall"))
        assert bodies_in(ranges) == is_body.nonzero().flatten().tolist()


def test_every_hit_on_a_face_knows_both_its_ends_across_ray_0():
    aside = 0.5 * math.tan(math.radians(20))
    ends = ends_in(face(0.5, 0.2))[torch.arange(-4, 5)]
    torch.testing.assert_close(ends, torch.tensor([0.5, -aside, 0.5, aside]).expand(9, 4))


def test_a_jump_in_range_parts_two_bodies():
    ends = ends_in(nearest(face(0.4, 0.08), face(1, 0.5)))
    tan = [math.tan(math.radians(5 * ray)) for ray in range(6)]
    assert ends[0].tolist() == pytest.approx([0.4, -0.4 * tan[2], 0.4, 0.4 * tan[2]], abs=1e-5)
    assert ends[4].tolist() == pytest.approx([1, tan[3], 1, tan[5]], abs=1e-5)


def test_a_crease_parts_two_discs_that_touch():
    # They meet at a bearing of 2.5 degrees, so rays 0 and 1 have the same range.
    half = math.degrees(math.asin(0.15 / 0.6))
    ranges = nearest(disc(0.6, 0.15, 2.5 + half), disc(0.6, 0.15, 2.5 - half))
    ends = ends_in(ranges)
    assert ends[3, 1] > 0 and ends[-2, 3] <= 0


def test_a_face_is_straight_and_a_disc_has_its_radius():
    assert surfaces.straightness(face(0.5, 0.4))[0] == pytest.approx(1)
    assert surfaces.straightness(disc(0.2, 0.1, 0))[0] < 0.3
    assert surfaces.radius_of_curvature(disc(0.3, 0.15, 0))[0] == pytest.approx(0.15, rel=0.05)


def test_the_summary_finds_the_widest_body_past_a_nearer_teammate_with_or_without_walls():
    bodies = nearest(face(0.6, 0.25), disc(0.4, 0.1, 120))
    for ranges in bodies, nearest(bodies, room(1.5, 1, 0.8, 1)):
        *_, bearing_x, bearing_y, _, _, _, widest, _, _ = scans.segmented_summary(ranges, LIMIT).tolist()
        assert math.atan2(bearing_y, bearing_x) == pytest.approx(0, abs=0.02)
        # From -20 to 20 degrees, and one ray's spacing.
        assert widest / 3 == pytest.approx(1.2 * math.tan(math.radians(20)) + 0.6 * math.radians(5), abs=0.01)
