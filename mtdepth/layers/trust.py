"""The last layer of the uncertainty: its calibration, and the verdict on the whole frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mtdepth.core.uncertainty import CANNOT_TELL, LARGEST, NO_DEPTH

# Between these novelties, a frame goes from usual to one that may be unlike the training data.
USUAL, DOUBTFUL = 0.5, 0.9
KEPT_CONTRAST, LEAST_CONTRAST = 0.33, 0.5 / 255


class Trust(keras.layers.Layer):
    """From the head's expected error [B, h, w, 1], the image and some feature maps, to uncertainty.

    Two linear functions of the mean of each row of the maps describe the whole frame. Its novelty
    is 0 for a usual frame, and over 1 for one that gets no depth. Its drift is the error that its
    light adds, over the usual error. No gradient sets the weights: `training.trust` fits them.
    In training, the layer passes the head's error on as it is.
    """

    def __init__(self, name: str) -> None:
        super().__init__(trainable=False, dtype="float32", autocast=False, name=name)

    def build(self, shapes: Sequence[tuple[int, ...]]) -> None:
        inputs = sum(height * channels for _, height, _, channels in shapes[2:])
        self.factor = self.add_weight((), "ones", name="factor")
        self.slopes = self.add_weight((inputs, 2), "zeros", name="slopes")
        self.offsets = self.add_weight((2,), "zeros", name="offsets")

    def call(self, inputs: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        error, image, *maps = inputs
        if training:
            return error
        novelty, drift = self.scores(maps)
        doubt = tf.nn.relu(novelty - USUAL) / (DOUBTFUL - USUAL)
        growth = self.factor.value * tf.sqrt(1 + tf.square(tf.nn.relu(drift)))
        calibrated = error * growth + CANNOT_TELL * tf.square(doubt)
        is_unlike = tf.maximum(
            *(tf.cast(x, tf.float32) for x in (novelty > 1, shows_nothing(image)))
        )
        return tf.maximum(tf.minimum(calibrated, LARGEST), NO_DEPTH * is_unlike)

    def scores(self, maps: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Each frame's novelty and drift, as [B, 1, 1, 1]."""
        scores = row_means(maps) @ self.slopes.value + self.offsets.value
        return tf.split(tf.reshape(scores, [-1, 1, 1, 2]), 2, axis=3)

    def compute_output_shape(self, shapes: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
        return shapes[0]


def maps_of(trust: Trust) -> list[keras.KerasTensor]:
    """The feature maps that it reads in its network."""
    return trust.input[2:]


def trust_of(network: keras.Model) -> Trust | None:
    return next((layer for layer in network.layers if isinstance(layer, Trust)), None)


def shows_nothing(image: tf.Tensor) -> tf.Tensor:
    """[B, 1, 1, 1]: whether a frame is blank or noise, which even a barely trained model must tell.

    In the mean of 16 pixels, a scene keeps most of its contrast, and noise a quarter of it.
    """
    green = tf.cast(image[:, ::4, ::4, 1:2], tf.float32)
    green -= tf.reduce_mean(green, [1, 2], keepdims=True)
    fine = tf.reduce_mean(tf.abs(green), [1, 2], keepdims=True)
    coarse = tf.reduce_mean(tf.abs(tf.nn.avg_pool2d(green, 4, 4, "VALID")), [1, 2], keepdims=True)
    return coarse < KEPT_CONTRAST * fine + LEAST_CONTRAST


def row_means(maps: Sequence[tf.Tensor]) -> tf.Tensor:
    """float32 [B, inputs]: of each map [B, H, W, C] in turn, each row's mean of each channel."""
    means = [tf.reduce_mean(tf.cast(features, tf.float32), 2) for features in maps]
    return tf.concat([tf.reshape(x, [-1, x.shape[1] * x.shape[2]]) for x in means], 1)
