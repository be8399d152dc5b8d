"""Labels: each pixel's likeliest class."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import IGNORE
from mtdepth.images import write_image
from mtdepth.inference.outputs.base import Array, File, Output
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
    dtype = "uint8"
    no_value = IGNORE
    tolerance = float16_tolerance = 0.03

    def is_in(self, recipe: Recipe) -> bool:
        return recipe.semantic

    def from_network(self, tensor: Array, size: tuple[int, int]) -> Array:
        import tensorflow as tf

        from mtdepth.layers.resampling import resized

        # Enlarging every class's scores further would take as long as half of `tiny`.
        finer = min(size[0], 2 * tensor.shape[1]), min(size[1], 2 * tensor.shape[2])
        likeliest = tf.argmax(resized(tensor, finer), 3, tf.int32)
        return tf.expand_dims(tf.cast(likeliest, tf.float32), 3)

    def difference(
        self, got: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]
    ) -> float:
        """The share of pixels that differ."""
        return float(np.mean(got["labels"] != expected["labels"]))
