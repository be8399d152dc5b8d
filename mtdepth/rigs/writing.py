"""Thinning recordings, rectifying what is left, and writing it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
from tqdm import tqdm

from mtdepth.data.checks.alignment import Alignment
from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.images import shrink_to_width, write_image
from mtdepth.io.files import write_json
from mtdepth.io.parallel import thread_map
from mtdepth.io.pixel_range import PixelRange
from mtdepth.rigs import logs, naming, watch
from mtdepth.rigs.destination import Destination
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


def write_calibration(
    folder: Path, plan: Plan, height_m: float | None, pixel_range: PixelRange | None
) -> None:
    values = plan.rectification.camera.to_json()
    if height_m:
        values["camera_height_m"] = height_m
    if pixel_range:  # for the model, which may be given raw frames
        values["pixel_range"] = pixel_range.to_json()
    write_json(folder / CALIBRATION, values)
    if plan.recording.is_stereo:
        views = plan.rectification(plan.recording.samples(1)[0].views)
        write_image(folder / "rows.jpg", _row_picture(views))


def write_recordings(
    plans: Sequence[Plan],
    motions: Sequence[logs.Motion | None],
    destination: Destination,
    folder: Path,
    every: int,
    min_motion: float,
) -> dict[str, int]:
    """Write the recordings into `folder`. Returns the number of shots under each one's name."""
    names = naming.recording_names(
        [plan.recording.path for plan in plans], destination.taken_names()
    )
    # A folder's first and only stereo recording lies directly in left/ and right/.
    is_flat = plans[0].recording.is_stereo and len(plans) == 1 and not destination.camera
    others = {path: str(path) for path in destination.recordings()}
    counts = {}
    for name, plan, motion in zip(names, plans, motions, strict=True):
        plan = replace(plan, rectification=replace(plan.rectification))  # its maps go when it ends
        folders = plan.view_folders(folder, "" if is_flat else name)
        shots = _select(plan.recording, every, min_motion)
        kept = _write_shots(shots, plan, folders, RepeatWatch(plan.recording.source, others))
        if motion:
            motion.write(folder, name, kept)
        others[folders[0]] = plan.recording.source
        counts[name] = len(kept)
    return counts


def _select(recording: Recording, every: int, min_motion: float) -> Iterator[Loaded]:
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


def _write_shots(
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


def _row_picture(views: Views) -> np.ndarray:
    """Both views side by side, under lines that must cross the same things in each."""
    picture = shrink_to_width(np.hstack(views), 2560).copy()
    step = max(2, len(picture) // 16)
    picture[step // 2 :: step] = 0, 255, 0
    return picture
