"""Settling one pixel range for all the 16-bit images of a dataset or a recording."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

from mtdepth.errors import UserError
from mtdepth.images import has_16_bits, read_pixels
from mtdepth.io.cache import Cache, Entry, cache_key
from mtdepth.io.files import StrPath
from mtdepth.io.parallel import evenly, thread_map
from mtdepth.io.pixel_range import PixelRange, levels

log = logging.getLogger(__name__)

PROBED_HEADERS = 32
NEARLY_BLACK = 1 / 16  # of the range: what 12 bits fill of 16
MAX_NEARLY_BLACK_SHARE = 0.25


def settle_range(names: Sequence[StrPath], root: Path = Path()) -> PixelRange | None:
    """The range that holds every 16-bit image of those named, or None if they have 8 bits."""
    if not any(has_16_bits(root / name) for name in evenly(names, PROBED_HEADERS)):
        return None
    paths = [root / name for name in names]
    cache = Cache()
    found = zip(paths, thread_map(lambda path: _levels(path, cache), paths), strict=True)
    lows, highs = {}, {}
    for path, pair in found:
        if pair:
            lows[path], highs[path] = pair
    if not highs:
        return None
    settled = PixelRange.holding(min(lows.values()), max(highs.values()))
    dark = [path for path, high in highs.items() if high <= NEARLY_BLACK * settled.white]
    if settled.white > 255 and len(dark) > MAX_NEARLY_BLACK_SHARE * len(highs):
        brightest = max(highs, key=highs.__getitem__)
        raise UserError(
            f"The 16-bit images seem to mix bit depths: {brightest} is {settled}, at which "
            f"{len(dark):,} others, such as {dark[0]}, are nearly black. Convert them to one "
            f'bit depth. If they are only dark, put "pixel_range": {settled.to_json()} in '
            "calibration.json."
        )
    log.info("Reading the 16-bit images as %s, which holds all %d of them.", settled, len(highs))
    return settled


def _levels(path: Path, cache: Cache) -> list[int] | None:
    """None for an 8-bit image, and for a bad one: whatever reads it next reports that."""

    def make() -> Entry:
        return {}, list(levels(read_pixels(path)))

    if not has_16_bits(path):
        return None
    try:
        return cache.get(cache_key("levels", path), make)[1]
    except UserError:
        return None
