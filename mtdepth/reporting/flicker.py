"""How much a prediction changes from one frame to the next, beyond what the motion explains."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.optimize import least_squares

from mtdepth.geometry.camera import Camera
from mtdepth.motion.flow import pixel_rays

MIN_PIXELS = 100
FITTED_PIXELS = 500


def depth_changes(
    before_m: np.ndarray, after_m: np.ndarray, places: np.ndarray, camera: Camera
) -> np.ndarray:
    """|change| / depth, for each pixel that is followed and has a depth in both frames.

    `places` [H, W, 2] is where each pixel has gone, or NaN. The camera's own travel is fitted to
    that and to the first depth alone, so a jump in the second depth's scale counts in full.
    """
    followed_m = _followed(after_m, places)
    known = np.isfinite(places[..., 0]) & (before_m > 0) & (followed_m > 0)
    if known.sum() < MIN_PIXELS:
        return np.zeros(0)
    points = pixel_rays(camera)[known] * before_m[known, None].astype(float)
    rotation, shift = _camera_motion(points, places[known], camera)
    expected_m = points @ rotation[2] + shift[2]
    return abs(followed_m[known] - expected_m) / before_m[known]


def label_flips(before: np.ndarray, after: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each pixel that is followed, whether its label has changed."""
    return (before != _followed(after, places))[np.isfinite(places[..., 0])]


def _followed(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(values, np.nan_to_num(places), None, cv2.INTER_NEAREST)


def _camera_motion(
    points: np.ndarray, places: np.ndarray, camera: Camera
) -> tuple[np.ndarray, np.ndarray]:
    """The rotation and shift after which most of `points` are seen at their `places`."""
    chosen = np.linspace(0, len(points) - 1, FITTED_PIXELS).astype(int)

    def misses_px(motion: np.ndarray) -> np.ndarray:
        seen, _ = cv2.projectPoints(points[chosen], motion[:3], motion[3:], camera.matrix, None)
        return (seen[:, 0] - places[chosen]).ravel()

    motion = least_squares(misses_px, np.zeros(6), loss="soft_l1").x
    return cv2.Rodrigues(motion[:3])[0], motion[3:]
