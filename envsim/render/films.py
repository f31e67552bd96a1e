"""Writes GIFs and MP4s."""

import importlib.util
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np
from PIL import Image

from envsim.errors import InputError
from envsim.files import write_atomically

SUFFIXES = ".gif", ".mp4"
MAX_FRAMES = 150  # longer episodes skip steps
FRAME_MS, LAST_FRAME_MS = 40, 1200


def shown_steps(count: int) -> list[int]:
    """Which of `count` frames a film shows: evenly spaced, and always the last."""
    return [*range(0, count - 1, math.ceil(count / MAX_FRAMES)), count - 1]


def samples_of[T](frames: Sequence[T]) -> list[T]:
    """Enough to show all of an episode's colours."""
    return [frames[index] for index in (0, len(frames) // 2, -1)]


def check_format(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"a film is written as {' or '.join(SUFFIXES)}, not as '{path.name}'")
    if path.suffix.lower() == ".mp4" and importlib.util.find_spec("imageio_ffmpeg") is None:
        raise InputError("MP4 needs the `video` extra: `pip install '.[video]'` in PoPT's folder")


def write_film(path: Path, pictures: Iterable[Image.Image], samples: Sequence[Image.Image]) -> None:
    write_atomically(path, _as_mp4(pictures) if path.suffix.lower() == ".mp4" else _as_gif(pictures, samples))


def _as_gif(pictures: Iterable[Image.Image], samples: Sequence[Image.Image]) -> bytes:
    """The `samples` give one palette for all frames, so that nothing flickers and only what moves is stored."""
    palette = Image.fromarray(np.concatenate([*map(np.asarray, samples)])).quantize(255, Image.Quantize.MEDIANCUT)
    indices = [np.asarray(picture.quantize(palette=palette, dither=Image.Dither.NONE)) for picture in pictures]
    options: dict[str, Any] = {
        "palette": palette.getpalette(),
        "duration": [FRAME_MS] * (len(indices) - 1) + [LAST_FRAME_MS],
        "loop": 0,
    }
    return imageio.imwrite("<bytes>", indices, plugin="pillow", extension=".gif", optimize=True, **options)


def _as_mp4(pictures: Iterable[Image.Image]) -> bytes:
    """H.264, which every player shows, takes only even sides."""
    frames = [
        np.pad(np.asarray(each), [(0, each.height % 2), (0, each.width % 2), (0, 0)], "edge") for each in pictures
    ]
    frames += frames[-1:] * (LAST_FRAME_MS // FRAME_MS - 1)
    options: dict[str, Any] = {"fps": 1000 / FRAME_MS, "macro_block_size": 2, "quality": 8}
    return imageio.imwrite("<bytes>", frames, plugin="FFMPEG", extension=".mp4", **options)
