"""Augmentation inside the training step. It draws nothing itself: each sample brings `DRAWS`
uniform numbers, so a batch is the same on any number of devices and after any resume."""

from __future__ import annotations

import tensorflow as tf

from mtdepth.losses.objective import Tensors
from mtdepth.recipes import Recipe

DRAWS = 7


def augment(batch: Tensors, recipe: Recipe) -> dict[str, tf.Tensor]:
    """The loss's targets, whose "left" is the network's input, from a batch as it is stored.

    In: "images", uint8 [B, views, H, W, 3]; "draws", float32 [B, DRAWS]; optionally "labels",
    uint8, "hints", float16, and "masks", bool, each [B, views, H, W, 1].
    Out: the tensors that `losses.objective.loss_terms` describes.
    """
    flip, color = tf.split(batch["draws"], [1, DRAWS - 1], 1)
    mirrored = flip[:, :, None, None] < 0.5 * recipe.flip

    def view(name: str, index: int, dtype: tf.DType) -> tf.Tensor:
        # Mirrored, the right camera becomes a left one: disparity keeps its sign.
        views = batch[name]
        chosen = tf.where(mirrored, tf.reverse(views[:, -1 - index], [2]), views[:, index])
        return tf.cast(chosen, dtype)

    images = {"left": view("images", 0, tf.float32) / 255}
    if recipe.depth:
        images["right"] = view("images", 1, tf.float32) / 255
    kinds = ("labels", tf.int32), ("hints", tf.float32)
    maps = {name: view(name, 0, dtype) for name, dtype in kinds if name in batch}
    if recipe.depth and "masks" in batch:
        maps["left_mask"] = view("masks", 0, tf.float32)
        maps["right_mask"] = view("masks", 1, tf.float32)
    return maps | {name: _jitter(x, color, recipe.color_jitter) for name, x in images.items()}


def _jitter(image: tf.Tensor, draws: tf.Tensor, strength: float) -> tf.Tensor:
    """Half the time: gamma 0.8 to 1.2, brightness 0.5 to 2, each colour 0.8 to 1.2."""
    apply, gamma, brightness, colors = tf.split(draws[:, None, None], [1, 1, 1, 3], 3)
    amount = strength * tf.cast(apply < 0.5, tf.float32)
    gain = ((0.5 + 1.5 * brightness) * (0.8 + 0.4 * colors)) ** amount
    return tf.minimum(image ** ((0.8 + 0.4 * gamma) ** amount) * gain, 1.0)
