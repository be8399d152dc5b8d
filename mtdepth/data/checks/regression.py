"""A linear fit that wrong matches and moving objects do not pull."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_ROUNDS = 10
_NOISE_FLOOR_PX = 0.02
_DEVIATION_PER_MEDIAN = 1.48  # of normal noise, over the median of its absolute values
_TUKEY_CUTOFF = 4.7  # deviations, past which a value has no weight


class Slope(NamedTuple):
    value: float
    error: float  # its standard error
    scatter_px: float  # the deviation of what the fit leaves unexplained
    gain_px: float  # the deviation of what only the last term explains


def robust_slope(offsets_px: np.ndarray, terms: Sequence[np.ndarray]) -> Slope:
    """Fit `offsets_px` with a constant and `terms`. Returns the factor of the last term."""
    design = np.column_stack([np.ones(len(offsets_px)), *terms])
    residuals = offsets_px - np.median(offsets_px)
    for _ in range(_ROUNDS):
        weights = (1 - (residuals / (_TUKEY_CUTOFF * _scatter(residuals))) ** 2).clip(0) ** 2
        weighted = design.T * weights
        # The small diagonal gives a term that tells nothing a huge error, where it has none.
        inverse = np.linalg.inv(weighted @ design + 1e-6 * np.eye(design.shape[1]))
        factors = inverse @ weighted @ offsets_px
        residuals = offsets_px - design @ factors
    scatter = _scatter(residuals)
    value, variance = float(factors[-1]), float(abs(inverse[-1, -1]))
    gain = abs(value) / (variance * len(offsets_px)) ** 0.5
    return Slope(value, scatter * variance**0.5, scatter, gain)


def _scatter(residuals: np.ndarray) -> float:
    return _DEVIATION_PER_MEDIAN * float(np.median(abs(residuals))) + _NOISE_FLOOR_PX
