"""Finding what travels with the camera, such as a bonnet or a caption, and hides its motion."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

MIN_FRAMES = 6
WINDOW_PX = 7
MIN_EDGE = 2.0  # grey levels a pixel
MIN_STEADINESS = 0.85  # the strength of a pixel's mean edge, over its edges' mean strength
MAX_SHARE = 0.5  # of the pixels with edges. If more are fixed, it is the camera that stands still


def fixed_pixels(greys: Sequence[np.ndarray]) -> np.ndarray | None:
    """Where frames from all over a recording have the same edges. None if that cannot be told."""
    if len(greys) < MIN_FRAMES:
        return None
    edges = np.array([_edges(grey) for grey in greys])
    window = WINDOW_PX, WINDOW_PX
    steady = cv2.blur(np.linalg.norm(edges.mean(axis=0), axis=-1), window)
    usual = cv2.blur(np.linalg.norm(edges, axis=-1).mean(axis=0), window)
    is_fixed = (steady > MIN_STEADINESS * usual) & (usual > MIN_EDGE)
    if is_fixed.sum() > MAX_SHARE * (usual > MIN_EDGE).sum():
        return None
    return cv2.dilate(is_fixed.view(np.uint8), np.ones(window, np.uint8)) > 0


def _edges(grey: np.ndarray) -> np.ndarray:
    return np.dstack(cv2.spatialGradient(grey)).astype(np.float32) / 8
