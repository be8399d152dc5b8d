"""Checking that a folder's depth truth is in the unit that it is read in."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtdepth.data.benchmark import STEPS_PER_M, steps_per_m
from mtdepth.data.matching import Matcher
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.images import read_depth, resize_nearest
from mtdepth.io.parallel import evenly, thread_map

MATCHED_PAIRS = 4
MIN_DISPARITY = 0.005  # of the width: farther things are matched too coarsely
MIN_PIXELS = 200
MAX_FACTOR = 1.15  # matching and LiDAR agree to a few percent


def check_against_stereo(dataset: Dataset, depth_files: Sequence[Path], unit: str | None) -> bool:
    """Refuse truth that is a constant factor from what the right views give.

    Returns whether there was anything to compare it with.
    """
    matcher = Matcher(dataset)

    def measure(item: tuple[Sample, Path]) -> float | None:
        sample, truth = item
        inverse_depth = matcher.inverse_depth(sample)
        if inverse_depth is None or sample.camera is None:
            return None
        truth_m = read_depth(truth, steps_per_m(unit))
        if truth_m.shape[::-1] != sample.camera.size:  # scoring will report that
            return None
        inverse_depth = resize_nearest(inverse_depth, *truth_m.shape)
        is_near = inverse_depth > 1 / sample.camera.depth_m(MIN_DISPARITY)
        return _shared_ratio((truth_m * inverse_depth)[is_near & (truth_m > 0)])

    chosen = evenly(list(zip(dataset.samples, depth_files, strict=True)), MATCHED_PAIRS)
    ratios = [ratio for ratio in thread_map(measure, chosen) if ratio]
    if ratios and not _is_near(float(np.median(ratios)), 1):
        ratio = float(np.median(ratios))
        fix = "Check --depth_unit, and fx and baseline_m in calibration.json."
        if fitting := _unit_that_explains(ratio, unit):
            fix = f"It fits --depth_unit={fitting}: pass that, or correct calibration.json."
        raise UserError(
            f"The truth in {dataset.root / 'depth'} is {ratio:.2g} times the depth that stereo "
            f"matching gives. {fix}"
        )
    return bool(ratios)


def check_against_predictions(dataset: Dataset, ratio: float) -> None:
    """Without right views or a stated unit: refuse truth that looks like millimetres.

    `ratio` is the truth's typical depth over the predictions'.
    """
    if _unit_that_explains(ratio, None) == "mm":
        raise UserError(
            f"The truth in {dataset.root / 'depth'} is {ratio:.2g} times the predicted depth, as "
            "millimetres would be. Pass --depth_unit=mm, or --depth_unit=kitti for 1/256 m."
        )


def _shared_ratio(ratios: np.ndarray) -> float | None:
    """The truth over stereo depth in one pair, if most pixels share one such factor."""
    if len(ratios) < MIN_PIXELS:
        return None
    typical = float(np.median(ratios))
    return typical if np.mean(_is_near(ratios, typical)) > 0.5 else None


def _unit_that_explains(ratio: float, unit: str | None) -> str | None:
    fitting = (n for n, steps in STEPS_PER_M.items() if _is_near(steps / steps_per_m(unit), ratio))
    return next(fitting, None)


def _is_near(ratio: float | np.ndarray, other: float) -> np.ndarray:
    return abs(np.log(ratio / other)) < np.log(MAX_FACTOR)
