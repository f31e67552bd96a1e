from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
from PIL import Image, ImageDraw

from envsim.render import fonts
from envsim.render.films import write_film

COLOURS = [(255, 255, 255), (246, 163, 60), (31, 99, 214)]
PICTURES = [Image.new("RGB", (33, 21), colour) for colour in COLOURS]


def test_a_gif_keeps_every_colour_and_holds_its_last_frame():
    write_film(Path("a.gif"), PICTURES, PICTURES)
    assert np.array_equal(imageio.imread("a.gif", mode="RGB"), np.stack(PICTURES))
    assert [imageio.immeta("a.gif", index=index)["duration"] for index in range(3)] == [40, 40, 1200]


def test_an_mp4_takes_odd_sides():
    write_film(Path("a.MP4"), PICTURES, PICTURES)
    frames = imageio.imread("a.MP4", plugin="FFMPEG")
    assert frames.shape == (2 + 30, 22, 34, 3)
    assert frames[:3, 10, 10] == pytest.approx(np.array(COLOURS), abs=8)


def test_letters_beyond_the_default_font_are_drawn_and_not_boxed():
    def drawn(text):
        picture = Image.new("L", (40, 40))
        ((piece, font),) = fonts.runs_of(text, 30)
        ImageDraw.Draw(picture).text((0, 0), piece, 255, font)
        return picture.tobytes()

    assert len({drawn(letter) for letter in "Жλの\U0010fffd"}) == 4  # matplotlib's STIX has the third; no font the last
    assert [piece for piece, _ in fonts.runs_of("Жの", 30)] == ["Ж", "の"]
