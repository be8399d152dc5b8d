"""Stereo hints: disparity from semi-global matching, a teacher for training only."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mtdepth.data.decoding import Decoded
from mtdepth.data.samples import Sample
from mtdepth.data.targets.base import Made
from mtdepth.geometry import masks
from mtdepth.images import resize_nearest, shrink_to_width

MIN_MATCHING_WIDTH = 640
BLOCK_PX = 5
NO_MATCH = -1.0
WIDEST_GAP = 1 / 8  # of the width


@dataclass(frozen=True)
class Hints:
    max_disparity: float  # that is looked for, as a fraction of width
    name = "hints"

    def sources(self, sample: Sample) -> Sequence[str]:
        return ()

    def make(self, sample: Sample, decoded: Decoded, height: int, width: int) -> Made:
        left, right = decoded.images
        hints = stereo_hints(left, right, height, width, self.max_disparity, decoded.masks)
        return Made(list(hints), {})


def stereo_hints(
    left: np.ndarray,
    right: np.ndarray,
    height: int,
    width: int,
    max_disparity: float,
    shown: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Both views' disparity, float16 [2, height, width], as a fraction of width.

    Where the two views' matches disagree, a narrow gap is filled and a wide one is 0. What the
    views' masks, `shown`, hide is matched with nothing, and is 0.
    """
    left, right = (shrink_to_width(x, max(width, MIN_MATCHING_WIDTH)) for x in (left, right))
    levels = 16 * math.ceil(max_disparity * left.shape[1] / 16)
    from_left = _match(left, right, levels)
    # The matcher's smoothing runs down the rows, so it lags on the ground's slope. Upside down it
    # lags the other way, and the mean of the two views does not.
    from_right = _match(right[::-1, ::-1], left[::-1, ::-1], levels)[::-1, ::-1]
    for disparity, mask in zip((from_left, from_right), shown, strict=False):
        disparity[~masks.resized(mask, *disparity.shape)] = NO_MATCH
    views = _confirmed(from_left, from_right, -1), _confirmed(from_right, from_left, 1)
    resized = [resize_nearest(_filled(view), height, width) / left.shape[1] for view in views]
    for hints, mask in zip(resized, shown, strict=False):
        hints[~masks.resized(mask, height, width)] = 0
    return np.stack(resized).astype(np.float16)


def _match(image: np.ndarray, other: np.ndarray, levels: int) -> np.ndarray:
    """The left image's disparity in pixels, negative where there is none."""
    area = 3 * BLOCK_PX**2
    matcher = cv2.StereoSGBM.create(
        numDisparities=levels,
        blockSize=BLOCK_PX,
        P1=8 * area,
        P2=32 * area,
        preFilterCap=63,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
        mode=cv2.StereoSGBM_MODE_SGBM_3WAY,
    )
    # The matcher gives up on the first `levels` columns, so those are made padding.
    padded = (cv2.copyMakeBorder(x, 0, 0, levels, 0, cv2.BORDER_REPLICATE) for x in (image, other))
    return matcher.compute(*padded)[:, levels:].astype(np.float32) / 16


def _confirmed(disparity: np.ndarray, other: np.ndarray, sign: int) -> np.ndarray:
    width = disparity.shape[1]
    column = np.rint(np.arange(width) + sign * disparity).astype(int)
    seen = np.take_along_axis(other, column.clip(0, width - 1), axis=1)
    agree = (abs(seen - disparity) <= 1) & (column >= 0) & (column < width) & (disparity > 0)
    return np.where(agree, (disparity + seen) / 2, np.float32(0))


def _filled(disparity: np.ndarray) -> np.ndarray:
    """A gap in a row takes its farther end's value: what one camera cannot see lies behind."""
    width = disparity.shape[1]
    known, columns = disparity > 0, np.arange(width)
    before = np.maximum.accumulate(np.where(known, columns, -1), 1)
    after = np.minimum.accumulate(np.where(known, columns, width)[:, ::-1], 1)[:, ::-1]
    padded = np.pad(disparity, [(0, 0), (0, 1)], constant_values=np.inf)  # for -1 and for `width`
    farther = np.minimum(*(np.take_along_axis(padded, end, 1) for end in (before, after)))
    return np.where(after - before <= WIDEST_GAP * width, farther, np.float32(0))
