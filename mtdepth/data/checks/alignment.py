"""Whether stereo pairs are rectified and the right way round, judged by feature matches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mtdepth.images import shrink_to_width

MATCHING_WIDTH = 1280  # larger images are matched, and their tolerance is set, at this width
MIN_MATCHES = 12


def offsets_of(points: np.ndarray) -> np.ndarray:
    """Left minus right position, [N, 2], of matches as `match_points` gives them."""
    return points[:, :2] - points[:, 2:]


def match_points(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each SIFT match, [N, 4] as (x, y) in the left view and (x, y) in the right, in pixels."""
    small = [shrink_to_width(image, MATCHING_WIDTH) for image in (left, right)]
    sift = cv2.SIFT.create(nfeatures=800, contrastThreshold=0.02)
    (left_points, left_codes), (right_points, right_codes) = (
        sift.detectAndCompute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None) for image in small
    )
    if min(len(left_points), len(right_points)) < 2:
        return np.empty((0, 4))
    points = [
        (*left_points[best.queryIdx].pt, *right_points[best.trainIdx].pt)
        for best, second in cv2.BFMatcher().knnMatch(left_codes, right_codes, k=2)
        if best.distance < 0.7 * second.distance
    ]
    return (np.reshape(points, (-1, 4)) + 0.5) * left.shape[1] / small[0].shape[1] - 0.5


@dataclass(frozen=True)
class Alignment:
    """What the matches of several pairs from one recording say."""

    width: int
    row_offset_px: float  # the median over pairs of each pair's median
    negative_share: float  # of matches whose disparity is clearly below zero, likewise
    disparity_px: tuple[float, float, float]  # 1st, 50th and 99th percentile

    @classmethod
    def of(cls, matches: Sequence[np.ndarray], width: int) -> Alignment | None:
        """Judge each pair's `offsets_of` together. None if no pair has enough texture."""
        usable = [offsets for offsets in matches if len(offsets) >= MIN_MATCHES]
        if not usable:
            return None
        tolerance = tolerance_px(width)
        row_offset = float(np.median([np.median(abs(offsets[:, 1])) for offsets in usable]))
        negative = np.median([np.mean(offsets[:, 0] < -tolerance) for offsets in usable])
        pooled = np.concatenate(usable)
        on_row = pooled[abs(pooled[:, 1]) <= row_offset + tolerance, 0]
        low, middle, high = np.percentile(on_row, [1, 50, 99])
        return cls(width, row_offset, float(negative), (float(low), float(middle), float(high)))

    def fault(self) -> tuple[str, str] | None:
        """What is wrong, as a kind and a measurement, or None.

        The kinds: "unrectified", "swapped", "converging" (far things have negative disparity)
        and "identical" (no parallax).
        """
        if self.row_offset_px > tolerance_px(self.width):
            return "unrectified", f"matching rows are {self.row_offset_px:.1f} px apart"
        return self.disparity_fault()

    def disparity_fault(self) -> tuple[str, str] | None:
        """`fault`, whatever the rows do."""
        tolerance, (_, middle, high) = tolerance_px(self.width), self.disparity_px
        if middle < -tolerance / 2:
            return "swapped", f"the median disparity is {middle:.1f} px, and must be positive"
        if self.negative_share > 0.25:
            return "converging", f"{self.negative_share:.0%} of matches have negative disparity"
        if middle < 0.1 * tolerance and high < tolerance:
            return "identical", "nothing shifts between the two views"
        return None


def tolerance_px(width: int) -> float:
    """How far apart matching rows may be."""
    return max(1.0, width / MATCHING_WIDTH)
