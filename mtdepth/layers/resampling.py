"""Resizing inside a graph. Pixel centres are at half-integers, as in OpenCV."""

from __future__ import annotations

from typing import Any

import cv2
import keras
import numpy as np
import tensorflow as tf

from mtdepth.images import resizing_block
from mtdepth.layers.forms import Form, current_form


def upsample(features: tf.Tensor, method: str) -> tf.Tensor:
    """[B, H, W, C] to [B, 2H, 2W, C], "bilinear" or "nearest"."""
    # XLA lacks the gradients of TensorFlow's resizes, and fuses the shifts into one kernel.
    if current_form() is Form.PLAIN:
        near = 0.75 if method == "bilinear" else 1.0
        return _double(_double(features, 1, near), 2, near)
    size = 2 * features.shape[1], 2 * features.shape[2]
    return tf.cast(enlarged(features, size, method == "bilinear"), features.dtype)


class Upsample(keras.layers.Layer):
    """`upsample` as a layer."""

    def __init__(self, method: str = "bilinear", **options: Any) -> None:
        super().__init__(**options)
        self.method = method

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return upsample(features, self.method)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape[0], 2 * shape[1], 2 * shape[2], shape[3]


def _double(x: tf.Tensor, axis: int, near: float) -> tf.Tensor:
    def part(start: int | None, stop: int | None) -> tf.Tensor:
        return x[(slice(None),) * axis + (slice(start, stop),)]

    before = tf.concat([part(None, 1), part(None, -1)], axis)
    after = tf.concat([part(1, None), part(-1, None)], axis)
    halves = tf.stack([near * x + (1 - near) * other for other in (before, after)], axis + 1)
    shape = [-1, *x.shape[1:]]
    shape[axis] *= 2
    return tf.reshape(halves, shape)


def resize_matrix(old: int, new: int, method: str) -> np.ndarray:
    """[new, old]: the weight of each old pixel in each new one, along one axis."""
    methods = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}
    return cv2.resize(np.eye(old), (old, new), interpolation=methods[method])


def resize_by_matrices(
    x: tf.Tensor, height: int, width: int, method: str = "bilinear"
) -> tf.Tensor:
    """Resize [B, H, W, C] of a known size by two matrix products, which every runtime has."""
    _, old_height, old_width, channels = x.shape

    def matrix(old: int, new: int) -> tf.Tensor:
        return tf.constant(resize_matrix(old, new, method).T, x.dtype)

    x = tf.reshape(tf.transpose(x, [0, 3, 1, 2]), [-1, old_width]) @ matrix(old_width, width)
    x = tf.transpose(tf.reshape(x, [-1, old_height, width]), [0, 2, 1])
    x = tf.reshape(x, [-1, old_height]) @ matrix(old_height, height)
    return tf.transpose(tf.reshape(x, [-1, channels, width, height]), [0, 3, 2, 1])


class Resize(keras.layers.Layer):
    """Bilinear resize of a feature map to any fixed size."""

    def __init__(self, height: int, width: int, **options: Any) -> None:
        super().__init__(**options)
        self.size = height, width

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return resize_by_matrices(features, *self.size)


def to_network_size(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """`images.to_network_size` for float32 [B, H, W, 3]."""
    if None in image.shape[1:3]:
        return _from_any_size(image, height, width)
    if image.shape[1:3] == (height, width):
        return image
    down, across = block = resizing_block(image.shape[1:3], (height, width))
    larger = resized(image, (down * height, across * width))
    halves = tf.nn.avg_pool2d(larger, block, block, "VALID") / 2
    # This is `tf.round` of twice that, with ties to even, which LiteRT's GPU delegate lacks.
    return tf.floor(0.25 + halves) - tf.floor(0.25 - halves)


def resized(maps: tf.Tensor, size: Any) -> tf.Tensor:
    """[B, H, W, C] at (height, width), bilinearly. It adds no operator that would do nothing."""
    if isinstance(size, tuple) and maps.shape[1:3] == size:
        return maps
    return tf.image.resize(maps, size)


def enlarged(maps: tf.Tensor, size: Any, smoothly: bool) -> tf.Tensor:
    """`resized`, or else `images.resize_nearest`. `size` is a tuple where it is known."""
    if smoothly:
        return resized(maps, size)
    if isinstance(size, tuple) and not (size[0] % maps.shape[1] or size[1] % maps.shape[2]):
        return _repeated(maps, size)
    # By gathers: runtimes round their own nearest resizes differently.
    for axis in 2, 1:
        count = size[axis - 1]
        nearest = (2 * tf.range(count) + 1) * maps.shape[axis] // (2 * count)
        maps = tf.gather(maps, nearest, axis=axis)
    return maps


def _repeated(maps: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """For a whole multiple of the size, where the plainest rounding, which all have, is right."""
    if maps.shape[1:3] == size:
        return maps
    return tf.raw_ops.ResizeNearestNeighbor(images=maps, size=size)


def _from_any_size(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """The same for a size that is known only at run time."""
    old, new = tf.shape(image)[1:3], tf.constant([height, width])
    ratios = tf.cast(old, tf.float32) / [height, width]
    nearest = tf.maximum(1, tf.cast(tf.reduce_max(ratios) + 0.5, tf.int32))
    # Rounded up in whole numbers: runtimes differ in the last bit of a float's division.
    block = tf.minimum(nearest, (old + new - 1) // new)
    down, across = block[0], block[1]
    larger = tf.image.resize(image, block * new)
    rows = tf.reduce_mean(tf.reshape(larger, [-1, down, across * width * 3]), 1)
    # ONNX Runtime reduces a middle axis slowly when the last is short, so that axis goes first.
    columns = tf.transpose(tf.reshape(rows, [-1, across, 3]), [1, 0, 2])
    blocks = tf.reduce_mean(tf.reshape(columns, [across, -1]), 0)
    return tf.round(tf.reshape(blocks, [-1, height, width, 3]))
