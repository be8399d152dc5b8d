"""Augmentation inside the training step. It draws nothing itself: each sample brings `DRAWS`
uniform numbers, so a batch is the same on any number of devices and after any resume."""

from __future__ import annotations

import math
from collections.abc import Mapping

import tensorflow as tf

from mtdepth.data.frames import DEPTHS, DONORS, FRAMES
from mtdepth.data.rearrange import Scene, rearranged
from mtdepth.recipes import Recipe

DRAWS, HUE_DRAWS = 7, 3
LARGEST_HUE_TURN = math.radians(27)
Tensors = Mapping[str, tf.Tensor]


def augment(batch: Tensors, recipe: Recipe) -> dict[str, tf.Tensor]:
    """What the losses take, from a batch as it is stored (see `data.frames`) with its "draws".

    Images become float32 in [0, 1]. Only the input frame keeps its targets, under their bare
    names: "labels" as int32, and "hints" as float32.
    In a rearranged pair, "paired" is 1 where the left view still shows what the right one does.
    """
    flip_draw, color_draws = tf.split(batch["draws"], [1, DRAWS - 1], 1)
    flip_share = 0.5 if recipe.flip else 0.0
    mirrored = flip_draw[:, 0] < flip_share
    frames = [frame for frame in FRAMES if frame in batch]
    result = {}
    # Mirrored, the right camera becomes a left one: disparity keeps its sign.
    for frame, partner in zip(frames, reversed(frames), strict=True):
        image = _either(mirrored, batch[partner], batch[frame])
        result[frame] = tf.cast(image, tf.float32) / 255
        for part in _parts(batch, frame):
            own, other = batch[f"{frame}.{part}"], batch.get(f"{partner}.{part}")
            if part in ("pose", "horizon", "hand_held"):  # a mirrored and swapped pair has the same
                result[f"{frame}.{part}"] = own
            elif part == "intrinsics":
                flipped = _mirrored_intrinsics(other, image.shape[2])
                result[f"{frame}.intrinsics"] = tf.where(mirrored[:, None, None], flipped, own)
            elif part == "mask":
                result[f"{frame}.mask"] = tf.cast(_either(mirrored, other, own), tf.float32)
            elif frame == frames[0] and part != "cutouts":  # those matter only in a donor
                result[part] = _widened(_either(mirrored, other, own))
    if DONORS[0] in batch:
        result |= _rearranged(result, batch, recipe)
    for frame in frames:
        if recipe.hue_jitter:
            result[frame] = _shift_hue(result[frame], batch["hue_draws"], recipe.hue_jitter)
        result[frame] = _jitter(result[frame], color_draws, recipe.color_jitter)
    return result


def _rearranged(own: Tensors, stored: Tensors, recipe: Recipe) -> Tensors:
    names = *FRAMES, "left.mask", "right.mask", "labels", *DEPTHS
    maps = {name: own[name] for name in names if name in own}
    if "right" in own:
        maps["paired"] = tf.ones_like(own["hints"])
    donors = [_donor(stored, frame) for frame in DONORS]
    scene = Scene(maps, own["left.horizon"])
    return rearranged(scene, donors, own["left.hand_held"], stored["donor_draws"], recipe)


def _donor(stored: Tensors, frame: str) -> Scene:
    """With its maps under the names of those that they go into."""
    maps = {"left": tf.cast(stored[frame], tf.float32) / 255}
    for part in _parts(stored, frame):
        values = stored[f"{frame}.{part}"]
        if part == "mask":
            maps["left.mask"] = tf.cast(values, tf.float32)
        elif part == "cutouts":
            maps[part] = values
        elif part in ("labels", *DEPTHS):
            maps[part] = _widened(values)
    return Scene(maps, stored[f"{frame}.horizon"])


def _widened(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32 if values.dtype.is_floating else tf.int32)


def _parts(batch: Tensors, frame: str) -> list[str]:
    return [name.removeprefix(f"{frame}.") for name in batch if name.startswith(f"{frame}.")]


def _either(mirrored: tf.Tensor, partners: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
    """For each sample of [B, H, W, C]: the partner frame's, mirrored, or else the frame's own."""
    return tf.where(mirrored[:, None, None, None], tf.reverse(partners, [2]), own)


def _mirrored_intrinsics(matrices: tf.Tensor, width: int) -> tf.Tensor:
    is_cx = tf.constant([[False, False, True], [False] * 3, [False] * 3])
    return tf.where(is_cx, width - 1 - matrices, matrices)


def _jitter(image: tf.Tensor, draws: tf.Tensor, strength: float) -> tf.Tensor:
    """Half the time: gamma 0.8 to 1.2, brightness 0.5 to 2, each colour 0.8 to 1.2."""
    apply, gamma, brightness, colors = tf.split(draws[:, None, None], [1, 1, 1, 3], 3)
    amount = tf.where(apply < 0.5, float(strength), 0.0)
    gain = ((0.5 + 1.5 * brightness) * (0.8 + 0.4 * colors)) ** amount
    return tf.minimum(image ** ((0.8 + 0.4 * gamma) ** amount) * gain, 1.0)


def _shift_hue(image: tf.Tensor, draws: tf.Tensor, strength: float) -> tf.Tensor:
    """Half the time: the colours turn about the axis of greys, and saturation is 0.5 to 2."""
    apply, turn, saturation = tf.split(draws[:, None], HUE_DRAWS, 2)
    amount = tf.where(apply < 0.5, float(strength), 0.0)
    angle, gain = amount * (2 * turn - 1) * LARGEST_HUE_TURN, 2 ** (amount * (2 * saturation - 1))
    grey = tf.fill([3, 3], 1 / 3)
    across = tf.constant([[0.0, 1, -1], [-1, 0, 1], [1, -1, 0]]) / math.sqrt(3)
    matrices = grey + gain * ((tf.eye(3) - grey) * tf.cos(angle) + across * tf.sin(angle))
    return tf.clip_by_value(tf.einsum("bhwi,bij->bhwj", image, matrices), 0.0, 1.0)
