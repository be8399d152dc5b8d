"""Losses that read labels: int32 [B, H, W, 1] class indices, with IGNORE where there is none."""

from __future__ import annotations

import tensorflow as tf

from mtdepth.core.classes import IGNORE
from mtdepth.losses.stereo import differences


def cross_entropy(
    logits: tf.Tensor, labels: tf.Tensor, balance: float = 0.0, rare_share: float = 0.005
) -> tf.Tensor:
    """Eq. 8 and 9, as a map at the logits' size that sums to each image's mean over its labels.

    Where the logits are coarser than the labels, each is scored against every label in its block.
    With `balance`, a pixel weighs its class's share of the image to the power of -`balance`.
    Classes rarer than `rare_share` weigh no more: in pseudo-labels, specks are mostly mistakes.
    """
    block = labels.shape[1] // logits.shape[1]
    folded = tf.nn.space_to_depth(labels, block) if block > 1 else labels
    classes = tf.range(logits.shape[3])
    counts = sum(tf.cast(one == classes, tf.float32) for one in tf.split(folded, block**2, 3))
    totals = tf.reduce_sum(counts, [1, 2], keepdims=True)
    weights = (totals / (labels.shape[1] * labels.shape[2]) + rare_share) ** -balance
    weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights * totals, 3, keepdims=True))
    log_shares = tf.nn.log_softmax(tf.cast(logits, tf.float32))
    return -tf.reduce_sum(counts * weights * log_shares, 3, keepdims=True)


def multi_task(disparity: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
    """Eq. 10, along x and along y: disparity is smooth inside a labelled region."""
    return [
        tf.where(known & ~edge, tf.abs(step), 0.0)
        for step, (known, edge) in zip(differences(disparity), _edges(labels), strict=True)
    ]


def cross_domain_discontinuity(disparity: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
    """Ramirez et al.'s term, along x and along y: disparity jumps where the label changes."""
    bases = disparity[:, :, :-1], disparity[:, :-1]
    return [
        tf.where(known & edge, tf.exp(-tf.abs(step) / (base + 1e-6)), 0.0)
        for step, base, (known, edge) in zip(
            differences(disparity), bases, _edges(labels), strict=True
        )
    ]


def _edges(labels: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """For neighbours along x and along y: whether both are labelled, and whether they differ."""
    pairs = (labels[:, :, 1:], labels[:, :, :-1]), (labels[:, 1:], labels[:, :-1])
    return [((a != IGNORE) & (b != IGNORE), tf.not_equal(a, b)) for a, b in pairs]
