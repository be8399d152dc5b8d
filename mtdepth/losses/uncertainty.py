"""The loss of the uncertainty's head. It reaches no other weight, and is no part of Eq. 2."""

from __future__ import annotations

import tensorflow as tf

from mtdepth.data.augment import Tensors
from mtdepth.layers.resampling import upsample
from mtdepth.losses.hints import hint_ratio

LEAST_ERROR = 1e-3


def uncertainty_loss(outputs: Tensors, batch: Tensors) -> tf.Tensor:
    """The negative log-likelihood of the depth's relative errors at the hints, under exponential
    laws whose means the head gives. It is least where those are the errors' own means."""
    ratio = hint_ratio(tf.stop_gradient(outputs["disparity_0"]), batch["hints"])
    errors, known = tf.minimum(tf.abs(ratio - 1), 1.0), batch["hints"] > 0
    if "sky" in batch:  # no depth is right for it
        errors, known = tf.where(batch["sky"], 1.0, errors), known | batch["sky"]
    expected = outputs["uncertainty"] + LEAST_ERROR
    while expected.shape[1] < errors.shape[1]:
        expected = upsample(expected, "bilinear")
    surprise = errors / expected + tf.math.log(expected / LEAST_ERROR)
    return tf.reduce_mean(tf.where(known, surprise, 0.0))
