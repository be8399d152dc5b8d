"""Depth truth from a KITTI LiDAR scan, with the quirks that every published number includes."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from mtdepth.data.kitti import read_matrices
from mtdepth.errors import UserError


def lidar_projection(day_folder: Path) -> np.ndarray:
    """The 3x4 matrix from LiDAR coordinates to the rectified left colour image."""
    if not (mounting := day_folder / "calib_velo_to_cam.txt").is_file():
        raise UserError(f"{mounting} is missing. Unpack {day_folder.name}_calib.zip.")
    rectification, projection = read_matrices(
        day_folder / "calib_cam_to_cam.txt", R_rect_00=(3, 3), P_rect_02=(3, 4)
    )
    rotation, shift = read_matrices(mounting, R=(3, 3), T=(3, 1))
    return projection @ np.vstack([rectification @ np.hstack([rotation, shift]), [0, 0, 0, 1]])


def project_scan(
    scan: Path, projection: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the pixels that the scan hits, rising, and the nearest depth in each.

    Depth is the LiDAR's forward x, and pixels are counted from 1 and then shifted.
    """
    ahead = _wedge_in_view(scan)
    if not len(ahead):
        return np.empty(0, np.int32), np.empty(0, np.float32)
    # This drops the last column, faster than a slice does.
    xyz = cv2.cvtColor(ahead[None], cv2.COLOR_RGBA2RGB)
    places = cv2.perspectiveTransform(xyz.astype(np.float64), projection)
    np.rint(places, out=places)
    inside = np.flatnonzero(cv2.inRange(places, np.ones(2), np.array([width, height], float)) > 0)
    column, row = places[0].take(inside, axis=0).T
    # Positive floats sort as their bits do, so one integer sort orders by pixel, then by depth.
    keys = (row * width + column - (width + 1)).astype(np.int64) << 32
    keys |= ahead.take(4 * inside).view(np.uint32)
    keys.sort()
    pixels, nearest = (keys >> 32).astype(np.int32), np.ones(len(keys), bool)
    nearest[1:] = pixels[1:] != pixels[:-1]
    return pixels[nearest], keys.astype(np.uint32).view(np.float32)[nearest]


def _wedge_in_view(scan: Path) -> np.ndarray:
    """The points [N, 4] that a camera, which sees about 41 degrees to a side, can have in view."""
    if not (size := scan.stat().st_size) or size % 16:
        raise UserError(f"{scan} is truncated: a scan has 16 bytes a point. Copy it again.")
    points = np.fromfile(scan, np.float32).reshape(-1, 4)
    return points.take(np.flatnonzero(points[:, 0] >= abs(points[:, 1]) * 0.9), axis=0)
