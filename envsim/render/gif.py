"""Writes GIFs."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from envsim.files import write_atomically

MAX_FRAMES = 150  # longer episodes skip steps
FRAME_MS, LAST_FRAME_MS = 40, 1200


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
