"""From a rig's raw frames and its calibration to a stereo folder."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from tqdm import tqdm

from mtdepth.data.checks.alignment import Alignment
from mtdepth.errors import UserError
from mtdepth.gate.outputs import Inputs, check_new
from mtdepth.geometry.camera import Camera
from mtdepth.images import shrink_to_width, write_image
from mtdepth.io.files import StrPath, atomic, read_json, write_json
from mtdepth.io.parallel import thread_map
from mtdepth.io.pixel_range import PixelRange
from mtdepth.rigs import verify, watch
from mtdepth.rigs.calibration import describe, read_rigs
from mtdepth.rigs.geometry import Rectification, Views
from mtdepth.rigs.recording import Loaded, Recording, check_size, open_side_by_side, open_two
from mtdepth.rigs.rig import LENS_MODELS, METRES_PER_UNIT

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rectified:
    camera: Camera
    pairs: int  # written
    alignment: Alignment  # of the sample pairs, after rectification


def rectify(
    calibration: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    left: StrPath | None = None,
    right: StrPath | None = None,
    side_by_side: StrPath | None = None,
    baseline_unit: str | None = None,
    lens_model: str | None = None,
    swap_sides: bool = False,
    max_gap_ms: float = 10.0,
    every: int = 1,
    min_motion: float = 0.0,
) -> Rectified:
    """Write the stereo folder `out`, whole or not at all. The arguments are the command's flags.

    Raises UserError if the calibration does not fit the frames, or the views fall out of step.
    """
    files = [calibration] if isinstance(calibration, str | os.PathLike) else calibration
    paths = [Path(file) for file in files]
    _check_options(paths, baseline_unit, lens_model, max_gap_ms, every, min_motion)
    check_new(out, Inputs(*paths, left, right, side_by_side))
    pixel_range = _stated_range(paths)
    if left and right and not side_by_side:
        recording = open_two(Path(left), Path(right), max_gap_ms, pixel_range)
    elif side_by_side and not (left or right):
        recording = open_side_by_side(Path(side_by_side), pixel_range)
    else:
        raise UserError("Give either --left and --right, or --side_by_side.")
    recording = recording.swapped() if swap_sides else recording

    samples = recording.samples()
    height, width = samples[0].views[0].shape[:2]
    rigs = read_rigs(paths, (width, height), baseline_unit, lens_model)
    rectification, alignment = verify.choose(rigs, samples, describe(paths), recording.source)
    camera = rectification.camera.check(describe(paths))
    if rectification.rig.remark:
        log.warning("%s", rectification.rig.remark)
    if len(rigs) > 1:
        log.info("The rows line up best as a %s lens.", rectification.rig.left.model)

    with atomic(Path(out)) as folder:
        values = camera.to_json()
        if recording.pixel_range:  # for the model, which may be given raw frames
            values["pixel_range"] = recording.pixel_range.to_json()
        write_json(folder / "calibration.json", values)
        write_image(folder / "rows.jpg", _row_picture(rectification(samples[0].views)))
        selected = _select(recording, every, min_motion)
        pairs = _write_pairs(selected, rectification, alignment, samples[0].views[0], folder)
    return Rectified(camera, pairs, alignment)


def _check_options(
    paths: list[Path],
    baseline_unit: str | None,
    lens_model: str | None,
    max_gap_ms: float,
    every: int,
    min_motion: float,
) -> None:
    for flag, valid, expected in (
        ("calibration", 1 <= len(paths) <= 3, "one to three files"),
        ("baseline_unit", baseline_unit in (None, *METRES_PER_UNIT), "m, cm or mm"),
        ("lens_model", lens_model in (None, *LENS_MODELS), "pinhole or fisheye"),
        ("max_gap_ms", max_gap_ms >= 0, "0 or more"),
        ("every", 1 <= every <= 10**9, "from 1 to a billion"),
        ("min_motion", 0 <= min_motion <= 255, "from 0 to 255 grey levels"),
    ):
        if not valid:
            raise UserError(f"--{flag} must be {expected}. See mtdepth rectify --help.")


def _stated_range(calibration: list[Path]) -> PixelRange | None:
    """A calibration.json may state the range of 16-bit frames."""
    path = calibration[0]
    return PixelRange.from_json(read_json(path), path) if path.suffix.lower() == ".json" else None


def _select(recording: Recording, every: int, min_motion: float) -> Iterator[Loaded]:
    """Every nth pair, decoded, less those that differ too little from the last one kept."""
    pairs = itertools.islice(recording.pairs(), 0, None, every)
    loaded = thread_map(lambda pair: Loaded(pair, pair.load()), pairs)
    total = -(-recording.count // every) or None
    last: np.ndarray = np.empty(0)
    still = 0
    for pair, views in tqdm(loaded, "Rectifying", total, unit="pair", disable=None):
        if min_motion:
            # At this size sensor noise averages out, and motion does not.
            thumbnail = shrink_to_width(views[0], 64).astype(np.float32)
            if last.shape == thumbnail.shape and abs(thumbnail - last).mean() < min_motion:
                still += 1
                continue
            last = thumbnail
        yield Loaded(pair, views)
    if still:
        log.info("Skipped %s pairs in which nothing moved.", f"{still:,}")


def _write_pairs(
    pairs: Iterable[Loaded],
    rectification: Rectification,
    usual: Alignment,
    reference: np.ndarray,
    folder: Path,
) -> int:
    """Measure every pair, and write those without a fault. Returns their number."""

    def write(loaded: Loaded) -> watch.Verdict:
        check_size(*loaded, reference)
        views = rectification(loaded.views)
        fault = watch.find_fault(views, rectification.camera, usual)
        if not fault:
            for side, view in zip(("left", "right"), views, strict=True):
                write_image(folder / side / f"{loaded.pair.name}.png", _grey_if_it_is(view))
        return watch.Verdict(loaded.pair.source, fault)

    # Closing it waits for the threads, which must not write into a folder that is being removed.
    with contextlib.closing(cast(Generator, thread_map(write, pairs))) as verdicts:
        return watch.count_sound(verdicts)


def _grey_if_it_is(image: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(image, -1, 0)
    return red if np.array_equal(red, green) and np.array_equal(red, blue) else image


def _row_picture(views: Views) -> np.ndarray:
    """Both views side by side, under lines that must cross the same things in each."""
    picture = shrink_to_width(np.hstack(views), 2560).copy()
    step = max(2, len(picture) // 16)
    picture[step // 2 :: step] = 0, 255, 0
    return picture
