"""Disparity as colour, on one scale for previews, TensorBoard and figures."""

from __future__ import annotations

import math

import cv2
import numpy as np

OCTAVES = 6  # the scale runs from the nearest depth to 64 times that
COLORS = cv2.cvtColor(
    cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_MAGMA),
    cv2.COLOR_BGR2RGB,
)


def color_disparity(disparity: np.ndarray, largest: float) -> np.ndarray:
    """RGB on a logarithmic scale: bright at `largest` and over, black far away and at 0."""
    place = np.log2(np.maximum(disparity / largest, 2.0**-OCTAVES)) * (255 / OCTAVES) + 255
    return cv2.applyColorMap(cv2.convertScaleAbs(place), COLORS)


def depth_ticks(nearest_m: float) -> list[tuple[float, float]]:
    """Round depths on the scale, as (place, metres). The place is 0 at `nearest_m`, and 1 far."""
    first = math.floor(math.log10(nearest_m))
    depths_m = [step * 10.0**power for power in range(first, first + 3) for step in (1, 2, 5)]
    ticks = [(math.log2(metres / nearest_m) / OCTAVES, metres) for metres in depths_m]
    return [(place, metres) for place, metres in ticks if 0 <= place <= 1]
