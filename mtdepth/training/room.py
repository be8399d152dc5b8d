"""How much of the cache a run's samples take, said before any time is spent on them."""

from __future__ import annotations

import logging
import math

from mtdepth.io.cache import Cache
from mtdepth.recipes import Recipe
from mtdepth.training.sources import Opened, Source

log = logging.getLogger(__name__)

# Bytes for each pixel of one view. Labels, with what they change in the hints, are packed.
IMAGE_BYTES, DEPTH_BYTES, LABEL_BYTES = 3, 2, 0.15


def needed_bytes(opened: Opened, recipe: Recipe, with_hints: bool) -> float:
    """About what the samples take at the size of `recipe`. A validation list always has hints."""
    is_taught = bool(opened.teacher and opened.teacher.has_depth)

    def of_source(source: Source, hinted: bool) -> float:
        dataset, pixel_bytes = source.dataset, float(IMAGE_BYTES)
        if hinted and source.depth_from not in (None, "teacher"):
            pixel_bytes += DEPTH_BYTES
        if is_taught and source.depth_from:
            pixel_bytes += DEPTH_BYTES
        if dataset.classes:
            pixel_bytes += LABEL_BYTES
        views = dataset.views * sum(not sample.fault for sample in dataset.samples)
        return views * recipe.height * recipe.width * pixel_bytes

    listed = of_source(opened.validation, True) if opened.validation else 0
    return listed + sum(of_source(source, with_hints) for source in opened.sources)


def say_need(size: float) -> None:
    """Say it, and warn with the fix if it does not fit."""
    cache, fixes = Cache(), []
    log.info(f"The decoded samples take about {_text(size)} of the cache, in {cache.folder}.")
    if size > cache.cap_bytes:
        enough_gb = math.ceil(1.1 * size / 1e9)
        fixes.append(f"The cap is {_text(cache.cap_bytes)}: set MTDEPTH_CACHE_GB={enough_gb}.")
    if size > (disk := cache.disk_bytes()):
        fixes.append(
            f"The disk has room for {_text(disk)}: free some, or set MTDEPTH_CACHE to a folder on "
            "a larger one."
        )
    if fixes:
        log.warning(
            "They will not all fit, and the rest are decoded and matched again in every epoch, "
            f"which is slow. {' '.join(fixes)}"
        )


def _text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
