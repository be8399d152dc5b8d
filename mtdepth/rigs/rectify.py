"""From raw frames and their calibration to a stereo folder or a video folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mtdepth.data.checks.alignment import Alignment
from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.io.files import StrPath, read_json
from mtdepth.io.pixel_range import PixelRange
from mtdepth.rigs import scale, sources, writing
from mtdepth.rigs.bags.recordings import open_bags
from mtdepth.rigs.destination import APART, Destination
from mtdepth.rigs.planning import plan_all
from mtdepth.rigs.recording import Recording
from mtdepth.rigs.rig import LENS_MODELS, METRES_PER_UNIT

Paths = StrPath | Sequence[StrPath] | None


@dataclass(frozen=True)
class Rectified:
    camera: Camera
    pairs: int  # written; for one camera, its frames
    alignment: Alignment | None  # of the first recording's sample pairs. None for one camera
    recordings: dict[str, int]  # the name of each, and how many were written of it


def rectify(
    calibration: Paths = None,
    out: StrPath | None = None,
    *,
    left: Paths = None,
    right: Paths = None,
    side_by_side: Paths = None,
    video: Paths = None,
    bag: Paths = None,
    topics: str | Sequence[str] | None = None,
    add: bool = False,
    camera_height_m: float | None = None,
    speed: Paths = None,
    poses: Paths = None,
    baseline_unit: str | None = None,
    lens_model: str | None = None,
    swap_sides: bool = False,
    max_gap_ms: float = 10.0,
    every: int = 1,
    min_motion: float = 0.0,
) -> Rectified:
    """Write or extend the folder `out`, whole or not at all. The arguments are the command's flags.

    Raises UserError if the calibration does not fit the frames, the views fall out of step, or
    one camera's recording has no source of metres.
    """
    files, speed_logs, pose_logs = _paths(calibration), _paths(speed), _paths(poses)
    lefts, rights, wholes, videos, bags = map(_paths, (left, right, side_by_side, video, bag))
    topics = topics.split(",") if isinstance(topics, str) else list(topics or ())
    _check_options(files, baseline_unit, lens_model, max_gap_ms, every, min_motion)
    if out is None:
        raise UserError("--out is required. See mtdepth rectify --help.")
    given = [*lefts, *rights, *wholes, *videos, *bags]
    opening = Destination.existing if add else Destination.new
    destination = opening(Path(out), [*files, *speed_logs, *pose_logs, *given])
    destination.check_sources(given)
    height_m = scale.camera_height_m(camera_height_m, _ours(files), destination)

    recordings = _open(lefts, rights, wholes, videos, bags, topics, max_gap_ms)
    _check_kind(recordings, destination, swap_sides, has_logs=bool(speed_logs or pose_logs))
    motions = scale.motions(recordings, speed_logs, pose_logs, height_m)
    pixel_range = _pixel_range(recordings, files, destination)
    recordings = [recording.in_8_bits(pixel_range) for recording in recordings]
    if swap_sides:
        recordings = [recording.swapped() for recording in recordings]
    plans = plan_all(recordings, files, destination, baseline_unit, lens_model)

    with destination.writing() as folder:
        if not add:
            writing.write_calibration(folder, plans[0], height_m, pixel_range)
        counts = writing.write_recordings(plans, motions, destination, folder, every, min_motion)
    return Rectified(
        plans[0].rectification.camera, sum(counts.values()), plans[0].alignment, counts
    )


def _paths(given: Paths) -> list[Path]:
    names = [given] if isinstance(given, str | os.PathLike) else given or []
    return [Path(name) for name in names if name]


def _check_options(
    paths: list[Path],
    baseline_unit: str | None,
    lens_model: str | None,
    max_gap_ms: float,
    every: int,
    min_motion: float,
) -> None:
    for flag, valid, expected in (
        ("calibration", len(paths) <= 3, "one to three files"),
        ("baseline_unit", baseline_unit in (None, *METRES_PER_UNIT), "m, cm or mm"),
        ("lens_model", lens_model in (None, *LENS_MODELS), "pinhole or fisheye"),
        ("max_gap_ms", max_gap_ms >= 0, "0 or more"),
        ("every", 1 <= every <= 10**9, "from 1 to a billion"),
        ("min_motion", 0 <= min_motion <= 255, "from 0 to 255 grey levels"),
    ):
        if not valid:
            raise UserError(f"--{flag} must be {expected}. See mtdepth rectify --help.")


def _open(
    lefts: list[Path],
    rights: list[Path],
    wholes: list[Path],
    videos: list[Path],
    bags: list[Path],
    topics: list[str],
    max_gap_ms: float,
) -> list[Recording]:
    if sum(map(bool, (lefts, wholes, videos, bags))) != 1 or bool(lefts) != bool(rights):
        raise UserError("Give either --left and --right, or --side_by_side, or --video, or --bag.")
    if len(lefts) != len(rights):
        raise UserError(
            f"--left names {len(lefts)} sources and --right {len(rights)}. Give one of each for "
            "every recording, in the same order."
        )
    if topics and not bags:
        raise UserError("--topics names the images in a --bag. Give one, or drop --topics.")
    found = [
        *(sources.open_two(*two, max_gap_ms) for two in zip(lefts, rights, strict=True)),
        *map(sources.open_side_by_side, wholes),
        *map(sources.open_lone, videos),
        *(open_bags(bag, topics, max_gap_ms) for bag in bags),
    ]
    return [recording for recordings in found for recording in recordings]


def _check_kind(
    recordings: Sequence[Recording], destination: Destination, swap_sides: bool, has_logs: bool
) -> None:
    """Refuse a mix of stereo and lone cameras, and flags that are for the other kind."""
    is_stereo, owner = recordings[0].is_stereo, recordings[0].source
    if destination.camera:
        is_stereo, owner = bool(destination.camera.baseline_m), str(destination.path)
    kinds = {True: "stereo pairs", False: "one camera's frames"}
    for recording in recordings:
        if recording.is_stereo != is_stereo:
            raise UserError(
                f"{recording.source} gives {kinds[not is_stereo]}, and {owner} has "
                f"{kinds[is_stereo]}. {APART}"
            )
    if is_stereo and has_logs:
        raise UserError("A stereo rig's metres come from its baseline. Drop --speed and --poses.")
    if swap_sides and not is_stereo:
        raise UserError("One camera has no sides to exchange. Drop --swap_sides.")


def _ours(files: Sequence[Path]) -> Path | None:
    """The calibration, if it may be a calibration.json, which can state more than the camera."""
    return files[0] if files and files[0].suffix.lower() == ".json" else None


def _pixel_range(
    recordings: Sequence[Recording], files: Sequence[Path], destination: Destination
) -> PixelRange | None:
    """The range of 16-bit frames: as a calibration.json states it, or one that holds them all."""
    for path in destination.path / CALIBRATION if destination.camera else None, _ours(files):
        if path and (stated := PixelRange.from_json(read_json(path), path)):
            return stated
    ranges = [found for recording in recordings if (found := recording.find_range())]
    if not ranges:
        return None
    return PixelRange(min(each.black for each in ranges), max(each.white for each in ranges))
