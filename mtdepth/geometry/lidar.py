"""Depth truth from a KITTI LiDAR scan, with the quirks that every published number includes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from mtdepth.errors import UserError

POINT_BYTES = 16  # float32 forward, left, up and reflectance


def project_scan(
    scan: Path, projection: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the pixels that the scan hits, rising, and the nearest depth in each.

    Depth is the LiDAR's forward x, and pixels are counted from 1 and then shifted.
    """
    size = scan.stat().st_size
    if not size or size % POINT_BYTES:
        raise UserError(f"{scan} is truncated: a scan has 16 bytes a point. Copy it again.")
    points = np.fromfile(scan, np.float32).reshape(-1, 4)
    # The camera sees about 41 degrees to a side, so most of the scan need not be projected.
    ahead = points[points[:, 0] >= 0.9 * abs(points[:, 1]), :3]
    x, y, z = projection[:, :3] @ ahead.T + projection[:, 3:]
    with np.errstate(divide="ignore", invalid="ignore"):
        column, row = np.rint(x / z) - 1, np.rint(y / z) - 1
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    hit = (row[inside] * width + column[inside]).astype(np.int32)
    nearest_m = np.full(width * height, np.inf, np.float32)
    np.minimum.at(nearest_m, hit, ahead[inside, 0])
    pixels = np.flatnonzero(nearest_m < np.inf).astype(np.int32)
    return pixels, nearest_m[pixels]
