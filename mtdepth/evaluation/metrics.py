"""Depth errors of one image, and class IoU over a set."""

from __future__ import annotations

import cv2
import numpy as np

from mtdepth.classes import IGNORE


def depth_metrics(truth_m: np.ndarray, predicted_m: np.ndarray) -> dict[str, float]:
    """Eq. 11 to 14, over the valid pixels of one image."""
    error, quotient = predicted_m - truth_m, predicted_m / truth_m
    ratio, relative, count = np.maximum(quotient, 1 / quotient), quotient - 1, len(truth_m)
    return {
        "abs_rel": cv2.norm(relative, cv2.NORM_L1) / count,
        "sq_rel": float(np.einsum("i,i", error, relative)) / count,
        "rmse": cv2.norm(error) / count**0.5,
        "rmse_log": cv2.norm(np.log(quotient)) / count**0.5,
        **{f"delta{k}": int(np.count_nonzero(ratio < 1.25**k)) / count for k in (1, 2, 3)},
    }


def d1_all(truth_px: np.ndarray, predicted_px: np.ndarray) -> float:
    """KITTI 2015's percentage of disparities that are wrong by 3 px and by 5%."""
    error = abs(predicted_px - truth_px)
    return float(100 * np.mean((error >= 3) & (error >= 0.05 * truth_px)))


class Confusion:
    """Pixel counts by true and predicted class. A prediction of IGNORE is a miss."""

    def __init__(self, classes: int) -> None:
        self.counts = np.zeros((classes, 256), np.int64)

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        known = truth != IGNORE
        pairs = truth[known].astype(np.intp) * 256 + predicted[known]
        self.counts += np.bincount(pairs, minlength=self.counts.size).reshape(self.counts.shape)

    def iou(self) -> dict[int, float]:
        """Eq. 15's terms, for each class that is in the truth or was predicted."""
        hits = self.counts.diagonal()
        union = self.counts.sum(1) + self.counts.sum(0)[: len(hits)] - hits
        return {int(index): float(hits[index] / union[index]) for index in np.flatnonzero(union)}

    def mean_iou(self) -> float:
        return float(np.mean(list(self.iou().values())))
