"""Labels: each pixel's likeliest class."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import IGNORE
from mtdepth.images import write_image
from mtdepth.inference.outputs.base import Array, File, Output, at_size
from mtdepth.inference.prediction import Prediction
from mtdepth.recipes import Recipe


def _write_png(path: Path, prediction: Prediction, card: ModelCard) -> None:
    write_image(path, prediction.maps["labels"])


class Labels(Output):
    name = "labels"
    source = "logits"
    task = "semantic"
    files: Mapping[str, File] = {
        "labels": File(".labels.png", "labels", _write_png, by_default=True)
    }
    is_smooth = False
    needs_scene = False
    no_value = IGNORE
    tolerance = float16_tolerance = 0.03

    def is_in(self, recipe: Recipe) -> bool:
        return recipe.semantic

    def from_network(self, tensor: Array, size: tuple[int, int]) -> Array:
        import tensorflow as tf

        return tf.cast(tf.argmax(at_size(tensor, size), 3, tf.int32), tf.uint8)

    def difference(
        self, got: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]
    ) -> float:
        """The share of pixels that differ."""
        return float(np.mean(got["labels"] != expected["labels"]))
