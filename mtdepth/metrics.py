"""Depth errors of one image, and class IoU over a set."""

from __future__ import annotations

import numpy as np

from mtdepth.core.classes import IGNORE


def abs_rel(truth_m: np.ndarray, predicted_m: np.ndarray) -> float:
    return float(np.mean(abs(predicted_m - truth_m) / truth_m))


def depth_metrics(truth_m: np.ndarray, predicted_m: np.ndarray) -> dict[str, float]:
    """Eq. 11 to 14, over the valid pixels of one image."""
    error = predicted_m - truth_m
    ratio = np.maximum(predicted_m / truth_m, truth_m / predicted_m)
    return {
        "abs_rel": abs_rel(truth_m, predicted_m),
        "sq_rel": float(np.mean(error**2 / truth_m)),
        "rmse": float(np.sqrt(np.mean(error**2))),
        "rmse_log": float(np.sqrt(np.mean(np.log(ratio) ** 2))),
        **{f"delta{k}": float(np.mean(ratio < 1.25**k)) for k in (1, 2, 3)},
    }


def surer_half_error(errors: np.ndarray, uncertainty: np.ndarray) -> float:
    """The mean of `errors` over the half of the pixels with the lowest uncertainty.

    Pixels that tie at the middle share the places left, so a flat map scores as all pixels do.
    """
    middle = np.partition(uncertainty, len(errors) // 2)[len(errors) // 2]
    below, half = uncertainty < middle, len(errors) / 2
    tied = errors[uncertainty == middle].mean()
    return float((errors[below].sum() + (half - below.sum()) * tied) / half)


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
