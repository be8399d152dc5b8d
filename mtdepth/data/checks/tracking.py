"""Quick matches between two views that are nearly rectified, by following corners."""

from __future__ import annotations

import cv2
import numpy as np

from mtdepth.motion.tracks import follow

TRACKING_WIDTH = 1000  # wider images are halved until they are no wider
_CORNERS = 150
_ROUND_TRIP_PX = 0.5  # how near to its corner a match must lead back
_MIN_FOUND_SHARE = 0.25  # of the corners; fewer than this can be followed into any picture
_RICH_CORNERS = 100  # a view with as many should have matches
_MIN_CONTRAST = 12  # grey levels, at a quarter of the size, where sensor noise has averaged out


def track_points(left: np.ndarray, right: np.ndarray, disparity_px: float) -> np.ndarray:
    """Matches as `match_points` gives them, [N, 4]. The search starts at `disparity_px`."""
    (first, scale), (second, _) = _small_grey(left), _small_grey(right)
    # Hidden pixels are black, and the corners of a mask do not move with the scene.
    scene = cv2.erode(first[::2, ::2], np.ones((5, 5), np.uint8))
    first, second = _standardised(first), _standardised(second)
    corners = cv2.goodFeaturesToTrack(cv2.pyrDown(first), _CORNERS, 0.01, 5, mask=scene)
    if corners is None:
        return np.empty((0, 4))
    corners = 2 * corners.reshape(-1, 2)
    shift = np.array([disparity_px / scale, 0], np.float32)
    found, forward = follow(first, second, corners, corners - shift)
    returned, back = follow(second, first, found, found + shift)
    sure = forward & back & (abs(returned - corners).max(axis=1) < _ROUND_TRIP_PX)
    if sure.mean() < _MIN_FOUND_SHARE:
        return np.empty((0, 4))
    return scale * np.hstack([corners, found])[sure].astype(np.float64)


def has_detail(view: np.ndarray) -> bool:
    """Whether it has contrast, and many corners too strong to be sensor noise."""
    grey = cv2.pyrDown(_small_grey(view)[0])
    if cv2.pyrDown(grey).std() < _MIN_CONTRAST:
        return False
    return len(cv2.FastFeatureDetector.create(threshold=20).detect(grey)) >= _RICH_CORNERS


def _standardised(grey: np.ndarray) -> np.ndarray:
    """At one brightness and contrast, since exposures differ and some scenes are faint."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(grey))
    levels = 128 + 40 * (np.arange(256) - mean) / max(deviation, 0.5)
    return cv2.LUT(grey, levels.clip(0, 255).astype(np.uint8))


def _small_grey(view: np.ndarray) -> tuple[np.ndarray, int]:
    """The view in grey at the tracking size, and how many of its pixels one of those spans."""
    grey, scale = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), 1
    while grey.shape[1] > TRACKING_WIDTH:
        grey, scale = cv2.pyrDown(grey), 2 * scale
    return grey, scale
