"""The height of a camera over the ground, and its pitch."""

from __future__ import annotations

from pathlib import Path

from mtdepth.errors import UserError
from mtdepth.geometry.mounting import check_pitch
from mtdepth.io.files import read_json

HEIGHT_RANGE_M = (0.02, 10.0)


def read_camera_height(calibration_json: Path) -> float | None:
    """The file's camera_height_m, if it states one."""
    height = read_json(calibration_json).get("camera_height_m")
    if height is None:
        return None
    return check_camera_height(height, f'{calibration_json}: "camera_height_m"')


def read_pitch(calibration_json: Path) -> float | None:
    """The file's pitch_deg, if it states one."""
    pitch, source = read_json(calibration_json).get("pitch_deg"), f'{calibration_json}: "pitch_deg"'
    if pitch is None:
        return None
    if isinstance(pitch, bool) or not isinstance(pitch, int | float):
        raise UserError(f"{source} is {pitch!r:.40}. Give a plain number of degrees, such as 1.5.")
    check_pitch(pitch, source)
    return float(pitch)


def check_camera_height(height: object, source: str) -> float:
    low, high = HEIGHT_RANGE_M
    if isinstance(height, bool) or not isinstance(height, int | float) or not low <= height <= high:
        raise UserError(
            f"{source} is {height!r:.40}, and must be a plain number from {low:g} to {high:g}. "
            "Give the height of the lens over the ground in metres, such as 1.3."
        )
    return float(height)
