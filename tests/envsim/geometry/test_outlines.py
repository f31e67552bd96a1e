import math

import numpy as np
import pytest
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st

from envsim import InputError, load_task
from envsim.geometry import outlines as shapes


def test_closed_forms():
    square, disc = shapes.union([shapes.rectangle(1, 1, 3, 3)]), shapes.disc(2)
    assert (square.area, square.gyration**2, square.bounding_radius, square.width) == pytest.approx(
        (1, 1 / 6, 0.5**0.5, 1)
    )
    assert square.mean_radius == pytest.approx((math.sqrt(2) + math.asinh(1)) / 6)
    assert (disc.gyration**2, disc.mean_radius) == pytest.approx((0.5**2 / 2, 2 / 3 * 0.5))


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_overlapping_parts_are_counted_once(seed, count):
    hulls = [shapely.MultiPoint(points).convex_hull for points in np.random.default_rng(seed).random((count, 6, 2))]
    outline, whole = shapes.union([tuple(hull.exterior.coords) for hull in hulls]), shapely.union_all(hulls)
    assume(whole.area > 0.05)
    assert outline.area * outline.drawn_size**2 == pytest.approx(whole.area)

    x, y = np.mgrid[0:1:400j, 0:1:400j]
    distance = (
        np.hypot(x - whole.centroid.x, y - whole.centroid.y)[shapely.contains_xy(whole, x, y)] / outline.drawn_size
    )
    assert (outline.mean_radius, outline.gyration**2) == pytest.approx(
        (distance.mean(), (distance**2).mean()), rel=0.01
    )
    x, y, share, blur = np.array(outline.patches).T
    assert (share @ x, share @ y, share @ np.sqrt(x**2 + y**2 + blur**2)) == pytest.approx(
        (0, 0, outline.mean_radius), abs=1e-6
    )


@pytest.mark.parametrize(
    ("corners", "reason"),
    [
        ([[0, 0], [1, 1], [1, 0], [0, 1]], "crosses itself"),
        ([[0, 0], [2, 0], [1, 0.5], [1, 2]], "not convex"),
        ([[0, 0], [1, 1], [2, 2]], "no area"),
    ],
)
def test_bad_polygons_are_named(corners, reason):
    with pytest.raises(InputError, match=f"payload.shape.*{reason}"):
        load_task("floor", {"payload.shape": {"polygon": corners}})
