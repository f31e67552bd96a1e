"""Writes GIFs."""

import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from envsim.files import write_atomically

MAX_FRAMES = 150  # longer episodes skip steps
FRAME_MS, LAST_FRAME_MS = 40, 1200


def shown_steps(count: int) -> list[int]:
    """Which of `count` frames a GIF shows: evenly spaced, and always the last."""
    return [*range(0, count - 1, math.ceil(count / MAX_FRAMES)), count - 1]


def samples_of[T](frames: Sequence[T]) -> list[T]:
    """Enough to show all of an episode's colours."""
    return [frames[index] for index in (0, len(frames) // 2, -1)]


def write_gif(path: Path, pictures: Iterable[Image.Image], samples: Sequence[Image.Image]) -> None:
    """The `samples` give one palette for all frames, so that nothing flickers and only what moves is stored."""
    palette = Image.fromarray(np.concatenate([*map(np.asarray, samples)])).quantize(255, Image.Quantize.MEDIANCUT)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    buffer, durations = io.BytesIO(), [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    write_atomically(path, buffer.getvalue())
