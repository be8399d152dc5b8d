"""Uncertainty: the expected |error| / depth of each pixel."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.uncertainty import LARGEST, NO_DEPTH
from mtdepth.images import write_image
from mtdepth.inference.lens import Seen
from mtdepth.inference.outputs.base import File, Output, median_relative_difference
from mtdepth.inference.prediction import Prediction
from mtdepth.recipes import Recipe

STEPS = 10_000  # of the PNG's values make an uncertainty of 1
WITHHELD_OVER = (LARGEST + NO_DEPTH) / 2


def is_withheld(uncertainty: np.ndarray) -> bool:
    """Whether the network's map is that of a frame unlike the training data."""
    return bool(np.mean(uncertainty > WITHHELD_OVER) > 0.5)


def _write_png(path: Path, prediction: Prediction, card: ModelCard) -> None:
    write_image(path, np.rint(prediction.maps["uncertainty"] * STEPS).astype(np.uint16))


class Uncertainty(Output):
    name = source = task = "uncertainty"
    files: Mapping[str, File] = {"uncertainty": File(".uncertainty.png", "uncertainty", _write_png)}
    no_value = int(NO_DEPTH)
    tolerance, float16_tolerance = 1e-2, 5e-2

    def is_in(self, recipe: Recipe) -> bool:
        return recipe.has_uncertainty

    def through_lens(self, values: np.ndarray, seen: Seen) -> np.ndarray:
        if is_withheld(values):
            return np.full_like(values, NO_DEPTH)
        return np.minimum(np.hypot(values, seen.added_error), LARGEST)

    def difference(
        self, got: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]
    ) -> float:
        """In the worst frame, outside the pixels that a mask hides."""
        shown = np.where(expected["disparity_px"] > 0, expected[self.name], 0)
        return max(map(median_relative_difference, got[self.name], shown))
