"""Quick matches between two views that are nearly rectified, by following corners."""

from __future__ import annotations

import cv2
import numpy as np

TRACKING_WIDTH = 1000  # wider images are halved until they are no wider
_CORNERS = 150
_ROUND_TRIP_PX = 0.5  # how near to its corner a match must lead back


def track_points(left: np.ndarray, right: np.ndarray, disparity_px: float) -> np.ndarray:
    """Matches as `match_points` gives them, [N, 4]. The search starts at `disparity_px`."""
    (first, scale), (second, _) = _small_grey(left), _small_grey(right)
    corners = cv2.goodFeaturesToTrack(cv2.pyrDown(first), _CORNERS, 0.01, 5)
    if corners is None:
        return np.empty((0, 4))
    corners = 2 * corners.reshape(-1, 2)
    second = cv2.convertScaleAbs(second, alpha=cv2.mean(first)[0] / max(cv2.mean(second)[0], 1))
    shift = np.array([disparity_px / scale, 0], np.float32)
    found, forward = _follow(first, second, corners, corners - shift)
    returned, back = _follow(second, first, found, found + shift)
    sure = forward & back & (abs(returned - corners).max(axis=1) < _ROUND_TRIP_PX)
    return scale * np.hstack([corners, found])[sure].astype(np.float64)


def count_corners(view: np.ndarray) -> int:
    """The number of corners too strong to be sensor noise."""
    return len(
        cv2.FastFeatureDetector.create(threshold=20).detect(cv2.pyrDown(_small_grey(view)[0]))
    )


def _small_grey(view: np.ndarray) -> tuple[np.ndarray, int]:
    """The view in grey at the tracking size, and how many of its pixels one of those spans."""
    grey, scale = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), 1
    while grey.shape[1] > TRACKING_WIDTH:
        grey, scale = cv2.pyrDown(grey), 2 * scale
    return grey, scale


def _follow(
    source: np.ndarray, target: np.ndarray, points: np.ndarray, guesses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where `points` lie in `target`, and which of them were found."""
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        points,
        guesses,
        winSize=(11, 11),
        maxLevel=4,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return found.reshape(-1, 2), status.ravel() == 1
