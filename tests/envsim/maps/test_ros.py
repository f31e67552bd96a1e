import math

import numpy as np
import pytest
from PIL import Image

from envsim.errors import InputError
from envsim.maps.ros import read_map
from tests.maps import write_map

WHITE, GREY, BLACK = 254, 205, 0


def free_points(path):
    grid = read_map(path)
    return {(round(x, 3), round(y, 3)) for x, y in grid.centres(np.argwhere(~grid.solid)).tolist()}


def free_shades(folder, shades, **keys):
    """Of a strip of pixels, each 0.1 m wide, the shades that are read as free."""
    return [shades[int(x / 0.1)] for x, _ in sorted(free_points(write_map(folder, [shades], resolution=0.1, **keys)))]


@pytest.mark.parametrize("image", ["map.pgm", "map.png", "map.bmp"])
def test_the_lower_left_pixel_lies_at_the_origin(tmp_path, image):
    pixels = [[BLACK, GREY, WHITE], [WHITE, BLACK, BLACK]]
    path = write_map(tmp_path, pixels, image=image, resolution=0.5, origin=[-3, 10, 0])
    assert free_points(path) == {(-2.75, 10.25), (-1.75, 10.75)}


@pytest.mark.parametrize(
    ("keys", "free"),
    [
        ({}, [206, 255]),
        ({"free_thresh": 0.25}, [205, 206, 255]),
        ({"negate": 1}, [0, 49]),
        ({"negate": "true"}, [0, 49]),
        ({"mode": "Scale", "free_thresh": 0.1, "occupied_thresh": 0.7}, [160, 205, 206, 255]),
        ({"mode": "raw"}, [0, 49]),
        ({"mode": "raw", "negate": 1}, [0, 49]),
        ({"made_by": "a mapping tool"}, [206, 255]),
    ],
)
def test_thresholds_and_modes_decide_what_is_free(tmp_path, keys, free):
    assert free_shades(tmp_path, [0, 49, 50, 101, 150, 160, 205, 206, 255], **keys) == free


def test_a_transparent_pixel_is_unknown_and_so_solid(tmp_path):
    path = write_map(tmp_path, [[WHITE]], image="map.png", resolution=0.1)
    Image.fromarray(np.array([[[255, 255, 255, 255], [255, 255, 255, 254]]], np.uint8)).save(tmp_path / "map.png")
    assert free_points(path) == {(0.05, 0.05)}


@pytest.mark.parametrize(
    "content",
    [b"P2\n# by hand\n2 1\n15\n0 15\n", b"P5\n2 1\n65535\n\x00\xff\xff\x00", b"P5 2 1 1000\n\x00\xff\x03\xe8"],
)
def test_shades_are_shares_of_the_largest_value_that_the_image_allows(tmp_path, content):
    path = write_map(tmp_path, [[WHITE]], resolution=0.1)
    (tmp_path / "map.pgm").write_bytes(content)
    assert free_points(path) == {(0.15, 0.05)}


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = write_map(tmp_path, [[BLACK, WHITE]], resolution="1e-1")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").replace(b"origin", b"Origin"))
    assert free_points(path) == {(0.15, 0.05)}


@pytest.mark.parametrize("yaw", [0.4, math.pi / 2, -2.5])
def test_the_yaw_turns_the_map_about_its_origin(tmp_path, yaw):
    grid = read_map(write_map(tmp_path, np.full((40, 80), WHITE), origin=[5, -2, yaw]))  # 4 m by 2 m
    in_image = np.array([2 + 1j, 0.5 + 1j, 3 + 1.7j, -0.3 + 1j, 2 + 2.2j])
    turned = in_image * np.exp(1j * yaw) + complex(5, -2)
    clearance = grid.clearance_at(np.stack([turned.real, turned.imag], 1))
    assert clearance[:3] == pytest.approx([1.0, 0.5, 0.3], abs=0.03)
    assert (clearance[3:] < 0).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resolution": None}, "resolution: a value is missing"),
        ({"resolution": "0,05"}, "has a comma"),
        ({"origin": [0, 0]}, "origin"),
        ({"mode": "binary"}, "mode"),
        ({"negate": 1}, "no cell is free"),
    ],
)
def test_a_bad_description_is_refused_by_name(tmp_path, keys, message):
    with pytest.raises(InputError, match=rf"map\.yaml: .*{message}"):
        read_map(write_map(tmp_path, [[WHITE]], **keys))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"map\.pgm is missing"),
        (b"not an image", r"map\.pgm cannot be read"),
        (b"P5\n40 40\n255\n\x00", r"map\.pgm cannot be read"),
        (b"P5\n10000 10000\n255\n", "the limit is 25,000,000"),
        (b"P5\n100000 100000\n255\n", "more than 25,000,000"),
    ],
)
def test_a_bad_image_is_refused_by_name(tmp_path, content, message):
    path = write_map(tmp_path, [[WHITE]])
    (tmp_path / "map.pgm").unlink()
    if content:
        (tmp_path / "map.pgm").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_map(path)
