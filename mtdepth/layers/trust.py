"""The last layer of the uncertainty: its calibration, and the verdict on the whole frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mtdepth.core.uncertainty import CANNOT_TELL, LARGEST, NO_DEPTH

DOUBTFUL = 0.7  # the novelty from which a frame may or may not be like the training data


class Trust(keras.layers.Layer):
    """From the head's expected error [B, h, w, 1] and some feature maps, to the uncertainty.

    A frame's novelty is a linear function of the mean of each row of the maps. It is 0 for a usual
    frame, and over 1 for one that gets no depth. No gradient sets the weights: `training.trust`
    fits them. In training, the layer passes the head's error on as it is.
    """

    def __init__(self, name: str) -> None:
        super().__init__(trainable=False, dtype="float32", autocast=False, name=name)

    def build(self, shapes: Sequence[tuple[int, ...]]) -> None:
        self.factor = self.add_weight((), "ones", name="factor")
        self.offset = self.add_weight((), "zeros", name="offset")
        self.directions = [
            self.add_weight((height, channels), "zeros", name=f"direction{number}")
            for number, (_, height, _, channels) in enumerate(shapes[1:])
        ]

    def call(self, inputs: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        error, *maps = inputs
        if training:
            return error
        novelty = self.offset.value
        for features, direction in zip(maps, self.directions, strict=True):
            weighted = row_means(features) * direction.value[:, None]
            novelty = novelty + tf.reduce_sum(weighted, [1, 2, 3], keepdims=True)
        # The cube leaves usual frames almost as they are.
        doubt = tf.nn.relu(novelty) / DOUBTFUL
        calibrated = self.factor * error + CANNOT_TELL * doubt * doubt * doubt
        is_unlike = tf.cast(novelty > 1, tf.float32)
        return tf.maximum(tf.minimum(calibrated, LARGEST), NO_DEPTH * is_unlike)

    def compute_output_shape(self, shapes: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
        return shapes[0]


def row_means(features: tf.Tensor) -> tf.Tensor:
    """[B, H, W, C] to float32 [B, H, 1, C]."""
    return tf.reduce_mean(tf.cast(features, tf.float32), 2, keepdims=True)
