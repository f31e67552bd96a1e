"""Finds installed fonts for the letters that the default ones lack."""

import functools
import logging
from typing import Any

from PIL import ImageFont

log = logging.getLogger("popt")


def fonts_for(text: str) -> list[str]:
    """Files that between them have its letters: matplotlib's default, and then as few others as will do."""
    from matplotlib import font_manager  # slow to import

    chosen = [str(font_manager.findfont("DejaVu Sans"))]
    missing = {ord(letter) for letter in text if letter.isprintable()} - _letters_in(chosen[0])
    while missing:
        best = max(_installed(), key=lambda file: len(missing & _letters_in(file)))
        if not missing & _letters_in(best):
            _warn_of("".join(map(chr, sorted(missing))))
            break
        chosen, missing = [*chosen, best], missing - _letters_in(best)
    return chosen


def runs_of(text: str, size: float) -> list[tuple[str, Any]]:
    """The text in pieces, each with a font that has its letters. Pillow draws with one at a time."""
    if text.isascii():
        return [(text, ImageFont.load_default(size))]
    files = fonts_for(text)
    runs: list[list[str]] = []
    for letter in text:
        candidates = [runs[-1][1], *files] if runs else files  # a run goes on as far as it can
        file = next((file for file in candidates if ord(letter) in _letters_in(file)), files[0])
        if runs and runs[-1][1] == file:
            runs[-1][0] += letter
        else:
            runs.append([letter, file])
    return [(piece, ImageFont.truetype(file, size)) for piece, file in runs]


@functools.cache
def _installed() -> list[str]:
    """Searched afresh, since matplotlib's own list misses what was installed after it. Plain styles come first."""
    from matplotlib import font_manager

    files = {*font_manager.findSystemFonts(), *(font.fname for font in font_manager.fontManager.ttflist)}
    usable = (file for file in files if "LastResort" not in file)  # which draws a box for every letter
    return sorted(usable, key=lambda file: ("Sans" not in file, "Regular" not in file, len(file), file))


@functools.cache
def _letters_in(file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(file)
    except RuntimeError, OSError:  # a damaged font
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())


@functools.cache
def _warn_of(letters: str) -> None:
    log.warning("No installed font has '%s', so only HTML and SVG can show it. Install one, such as Noto.", letters)
