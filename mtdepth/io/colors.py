"""Disparity and uncertainty as colour, each on one scale for previews, TensorBoard and figures."""

from __future__ import annotations

import math

import cv2
import numpy as np

OCTAVES = 6  # the scale runs from the nearest depth to 64 times that
LEAST_UNCERTAINTY = 0.02  # its scale runs from this to 1
UNCERTAINTY_TICKS = 0.05, 0.1, 0.2, 0.5


def _colors(colormap: int) -> np.ndarray:
    values = np.arange(256, dtype=np.uint8)[:, None]
    return cv2.cvtColor(cv2.applyColorMap(values, colormap), cv2.COLOR_BGR2RGB)


COLORS, UNCERTAINTY_COLORS = _colors(cv2.COLORMAP_MAGMA), _colors(cv2.COLORMAP_VIRIDIS)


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


def uncertainty_place(uncertainty: np.ndarray) -> np.ndarray:
    """On its logarithmic scale, from 0 to 1."""
    return 1 - np.log(np.maximum(uncertainty, LEAST_UNCERTAINTY)) / math.log(LEAST_UNCERTAINTY)


def color_uncertainty(uncertainty: np.ndarray) -> np.ndarray:
    """RGB: dark where the depth is sure, and yellow where it is not."""
    place = cv2.convertScaleAbs(uncertainty_place(uncertainty), alpha=255)
    return cv2.applyColorMap(place, UNCERTAINTY_COLORS)


def uncertainty_ticks() -> list[tuple[float, str]]:
    """Round values on its scale, as (place, text)."""
    return [(float(uncertainty_place(np.array(tick))), f"{tick:.0%}") for tick in UNCERTAINTY_TICKS]
