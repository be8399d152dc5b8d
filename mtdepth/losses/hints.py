"""Losses against a map that teaches depth. Maps are float32 [B, H, W, 1], and 0 is no hint."""

from __future__ import annotations

import tensorflow as tf

MAX_HINT_WEIGHT = 3.0  # so that a wrong match cannot outweigh many right ones
SLOPE_SPANS = 1 / 160, 1 / 40  # of the width


def hint_error(
    disparity: tf.Tensor, hints: tf.Tensor, tolerance: float = 0.0, lean: tf.Tensor | float = 1.0
) -> tf.Tensor:
    """The absolute log ratio to the hints, and 0 where there is none.

    With a `lean` of 1, it is weighted so that its gradient is that of the relative depth error:
    placing a thing too far costs more than placing it too near. Within `tolerance` it flattens,
    so that the many pixels of ground that are nearly right do not drown the others.
    """
    ratio = hint_ratio(disparity, hints)
    weight = tf.stop_gradient(tf.clip_by_value(ratio, 1 / MAX_HINT_WEIGHT, MAX_HINT_WEIGHT) ** lean)
    error = tf.abs(tf.math.log(ratio))
    if tolerance:
        error = tf.sqrt(error**2 + tolerance**2) - tolerance
    return tf.where(hints > 0, weight * error, 0.0)


def slope_error(disparity: tf.Tensor, hints: tf.Tensor) -> tf.Tensor:
    """How much the log ratio to the hints changes between nearby pixels, as a scalar.

    It does not see a wrong scale, but only wrong shapes: a missing edge, or a halo.
    """
    errors, known = tf.math.log(hint_ratio(disparity, hints)), hints > 0
    total = 0.0
    for share in SLOPE_SPANS:
        span = min(max(1, round(share * hints.shape[2])), hints.shape[1] // 2)
        across = (
            errors[:, :, span:] - errors[:, :, :-span],
            known[:, :, span:] & known[:, :, :-span],
        )
        down = errors[:, span:] - errors[:, :-span], known[:, span:] & known[:, :-span]
        for change, both_known in across, down:
            total += tf.reduce_mean(tf.where(both_known, tf.abs(change), 0.0))
    return total / len(SLOPE_SPANS)


def hint_ratio(disparity: tf.Tensor, hints: tf.Tensor) -> tf.Tensor:
    """The predicted depth over the hint's."""
    return tf.maximum(hints, 1e-6) / (disparity + 1e-6)
