"""Making sure, before any frame is written, that each recording has a source of metres."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.data.odometry.height import check_camera_height, read_camera_height
from mtdepth.errors import UserError
from mtdepth.rigs import logs
from mtdepth.rigs.destination import APART, Destination
from mtdepth.rigs.recording import Recording


def camera_height_m(
    flag: float | None, file: Path | None, destination: Destination
) -> float | None:
    """The flag's, or else a calibration.json's. It must be that of a folder that is extended."""
    height_m = None
    if flag is not None:
        height_m = check_camera_height(flag, "--camera_height_m")
    elif file:
        height_m = read_camera_height(file)
    held_m = destination.camera_height_m
    if not destination.camera or height_m is None:
        return height_m or held_m
    if held_m is None and flag is None and destination.camera.baseline_m:
        return None  # its metres come from the baseline
    if held_m is None:
        raise UserError(
            f"{destination.path} states no camera height, and {height_m:g} m would count for all "
            f'its recordings. If that is right, put "camera_height_m": {height_m:g} in its '
            f"{CALIBRATION}. If it is only this one's: {APART}"
        )
    if not math.isclose(height_m, held_m, abs_tol=1e-3):
        raise UserError(
            f"This recording's camera height is {height_m:g} m, and that of {destination.path} is "
            f"{held_m:g} m. {APART}"
        )
    return held_m


def motions(
    recordings: Sequence[Recording], speed: list[Path], poses: list[Path], height_m: float | None
) -> list[logs.Motion | None]:
    """Each recording's speeds and poses. One camera needs them, unless its height is known."""
    if recordings[0].is_stereo:
        return [None] * len(recordings)
    found = []
    assigned = logs.assign(speed, recordings, "--speed"), logs.assign(poses, recordings, "--poses")
    for recording, speed_log, pose_log in zip(recordings, *assigned, strict=True):
        found.append(logs.read_motion(recording, speed_log, pose_log))
        if found[-1] is None and height_m is None:
            raise UserError(
                f"One camera cannot tell metres, and {recording.source} has no source of scale. "
                "Give --camera_height_m (of the lens over the ground), --speed or --poses."
            )
    return found
