"""Thinning a recording, rectifying what is left, and writing it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from tqdm import tqdm

from mtdepth.data.checks.alignment import Alignment
from mtdepth.images import shrink_to_width, write_image
from mtdepth.io.parallel import thread_map
from mtdepth.rigs import watch
from mtdepth.rigs.geometry import Rectification, Views
from mtdepth.rigs.recording import Loaded, Recording, check_size
from mtdepth.rigs.repeats import RepeatWatch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """A recording whose calibration has been read, and checked as far as its frames allow."""

    recording: Recording
    rectification: Rectification
    shape: tuple[int, ...]  # of a raw view
    alignment: Alignment | None  # of a stereo recording's sample pairs

    def view_folders(self, root: Path, name: str) -> list[Path]:
        sides = ("left", "right") if self.recording.is_stereo else ("frames",)
        return [root / side / name for side in sides]


def select(recording: Recording, every: int, min_motion: float) -> Iterator[Loaded]:
    """Every nth shot, decoded, less those that differ too little from the last one kept."""
    loaded = thread_map(lambda shot: Loaded(shot, shot.load()), recording.shots(every))
    total = -(-recording.count // every) or None
    unit = "pair" if recording.is_stereo else "frame"
    last: np.ndarray = np.empty(0)
    still = 0
    for shot, views in tqdm(loaded, "Rectifying", total, unit=unit, disable=None):
        if min_motion:
            # At this size sensor noise averages out, and motion does not.
            thumbnail = shrink_to_width(views[0], 64).astype(np.float32)
            if last.shape == thumbnail.shape and abs(thumbnail - last).mean() < min_motion:
                still += 1
                continue
            last = thumbnail
        yield Loaded(shot, views)
    if still:
        log.info("Skipped %s %ss in which nothing moved.", f"{still:,}", unit)


def write_shots(
    shots: Iterable[Loaded], plan: Plan, folders: list[Path], repeats: RepeatWatch
) -> list[str]:
    """Write each view into its folder, less any pair with a fault. Returns the names written."""
    suffix = ".png" if plan.recording.is_stereo else ".jpg"
    names = []

    def write(loaded: Loaded) -> tuple[str, watch.Verdict]:
        check_size(*loaded, plan.shape)
        views = plan.rectification(loaded.views)
        fault = None
        if plan.alignment:
            fault = watch.find_fault(views, plan.rectification.camera, plan.alignment)
        if not fault:
            for folder, view in zip(folders, views, strict=True):
                write_image(folder / f"{loaded.shot.name}{suffix}", _grey_if_it_is(view))
        return loaded.shot.name, watch.Verdict(loaded.shot.source, fault)

    def verdicts(results: Iterable[tuple[str, watch.Verdict]]) -> Iterator[watch.Verdict]:
        for name, verdict in results:
            if not verdict.fault:
                names.append(name)
                repeats.see(folders[0] / f"{name}{suffix}")
            yield verdict

    # Closing it waits for the threads, which must not write into a folder that is being removed.
    with contextlib.closing(cast(Generator, thread_map(write, shots))) as results:
        watch.count_sound(verdicts(results))
    repeats.check()
    return names


def _grey_if_it_is(image: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(image, -1, 0)
    return red if np.array_equal(red, green) and np.array_equal(red, blue) else image


def row_picture(views: Views) -> np.ndarray:
    """Both views side by side, under lines that must cross the same things in each."""
    picture = shrink_to_width(np.hstack(views), 2560).copy()
    step = max(2, len(picture) // 16)
    picture[step // 2 :: step] = 0, 255, 0
    return picture
