"""The settings that a recipe leaves to the data: its size, and its range of disparity."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.data.checks.alignment import Alignment
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError
from mtdepth.recipes import Recipe

log = logging.getLogger(__name__)

RANGE_MARGIN = 3  # features are rare on the nearest things: cars, walls, the road
LONE_DISPARITY = 0.02  # what a lone camera's reference baseline makes of its typical depth
LONE_SPREAD = 3  # the disparity of a near corner over that of the typical one


class Disparities(NamedTuple):
    """Of a dataset's corners, as fractions of the width."""

    typical: float
    high: float

    @classmethod
    def of_pairs(cls, alignment: Alignment) -> Disparities:
        _, typical, high = (px / alignment.width for px in alignment.disparity_px)
        return cls(typical, high)

    @classmethod
    def of_motion(cls, dataset: Dataset, baseline_m: float) -> Disparities:
        """As a rig of `baseline_m` would see them."""
        by_frame = [
            sample.moment.inverse_depth * baseline_m * sample.camera.fx / sample.camera.width
            for sample in dataset.samples
            if sample.moment and sample.camera
        ]
        typical, nearest = np.percentile(by_frame, [50, 95]).tolist()
        return cls(typical, LONE_SPREAD * nearest)

    @classmethod
    def of_model(cls, card: ModelCard, baseline_m: float) -> Disparities:
        """Those of the data that a model trained on, as a rig of `baseline_m` would see them."""
        assert card.camera
        own = cls(card.recipe.start_disparity, card.recipe.max_disparity / RANGE_MARGIN)
        return own.times(baseline_m / card.camera.baseline_m)

    def times(self, factor: float) -> Disparities:
        return Disparities(self.typical * factor, self.high * factor)


def lone_baseline_m(dataset: Dataset) -> float:
    """A round reference baseline, for a model that learns from no stereo rig."""
    baseline_m = LONE_DISPARITY / Disparities.of_motion(dataset, 1.0).typical
    return float(np.clip(float(f"{baseline_m:.1g}"), 0.002, 5))


def with_size(recipe: Recipe, dataset: Dataset, parent: ModelCard | None) -> Recipe:
    """A run that goes on from `parent` keeps its size, on images of the same shape."""
    if recipe.height and recipe.width:
        return recipe
    _, (width, height) = dataset.first_readable()
    height = dataset.kept_rows(height)
    if parent and parent.camera_for(width, height) and not (recipe.height or recipe.width):
        return recipe.replace(height=parent.recipe.height, width=parent.recipe.width)
    return recipe.sized_for(width, height)


def with_disparity_range(
    recipe: Recipe, measured: Sequence[Disparities], kept: float = 0
) -> Recipe:
    """`kept` is the range of the model that the run starts from, which stays if it will do."""
    typical, high, widest = 0.03, 0.0, 0.3
    if measured:
        typical, high = measured[0].typical, max(each.high for each in measured)
        widest = min(max(RANGE_MARGIN * high, 0.05), 0.9)
    largest = recipe.max_disparity or round(max(widest, 1.5 * recipe.start_disparity), 2)
    if not recipe.max_disparity and kept > 1.5 * max(high, recipe.start_disparity):
        largest = kept
    if measured and typical > 0.8 * largest:
        raise UserError(
            f"The data's median disparity is {typical:.2f} of the width, and the network can "
            f"reach only {largest:g}. Pass --max_disparity={widest:.2f}."
        )
    if high > largest:
        log.warning("The nearest things are past --max_disparity=%g: try %.2f.", largest, widest)
    start = recipe.start_disparity or round(min(max(typical, 0.002), largest / 2), 4)
    return recipe.replace(max_disparity=min(largest, 1.0), start_disparity=start)
