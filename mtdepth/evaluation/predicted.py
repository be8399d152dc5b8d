"""One frame's prediction, from any source, in the form in which it is scored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mtdepth.data.benchmark import Truth
from mtdepth.images import resize_bilinear, resize_nearest


@dataclass(frozen=True)
class Predicted:
    """Maps may have any size. Labels cover the whole image, and the others the truth's rows."""

    disparity: np.ndarray | None
    # Depth in metres times `disparity`. None for a fraction of the width, on a stereo rig.
    depth_scale: float | None = None
    has_holes: bool = False  # whether a disparity of 0 means no value, and not infinity
    labels: np.ndarray | None = None
    uncertainty: np.ndarray | None = None
    withheld: bool = False
    digest: str = ""  # of the image

    def disparity_at(self, truth: Truth) -> np.ndarray:
        """At each of the truth's pixels. NaN where it has no value."""
        assert self.disparity is not None
        values = at_pixels(self.disparity, truth)
        if not self.has_holes or self.disparity.all():
            return values
        known = self.disparity > 0
        is_known = resize_nearest(known, *truth.camera.size[::-1]).take(truth.pixels)
        weights = at_pixels(known.astype(np.float32), truth)  # so that holes are not blended in
        return values / np.where(is_known, weights, np.nan)


def at_pixels(values: np.ndarray, truth: Truth) -> np.ndarray:
    """A smooth map, resized to the truth's size and read at its pixels."""
    return resize_bilinear(values, *truth.camera.size[::-1]).take(truth.pixels).astype(float)


def inverse(depth_m: np.ndarray) -> np.ndarray:
    """One over the depth, in which 0 still means no value."""
    return np.divide(1, depth_m, out=np.zeros_like(depth_m), where=depth_m > 0)
