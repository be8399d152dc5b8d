"""Faster forms for training on a CPU: mostly convolutions rewritten as matrix products.

The results are those of the plain forms. oneDNN reorders the weights on every call, which dominates
on small maps. Without AVX-512, its kernel gradient runs at under half its matrix product's speed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from mtdepth.core.runtime import onednn_has
from mtdepth.layers.forms import Form, current_form, has_gpu
from mtdepth.layers.resampling import resize_matrix

WIDE = 128  # channels from which mixing before upsampling saves more than its transposes cost

Backward = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


def conv2d(x: tf.Tensor, kernel: tf.Tensor, stride: int, padding: str) -> tf.Tensor:
    """`tf.nn.conv2d`, which for a batch of one falls to oneDNN's reference kernel in TensorFlow
    2.22 without AVX-512, hundreds of times slower. A 3D convolution does not."""
    form, batch = current_form(), x.shape[0]
    may_be_one = batch is None and form is Form.CPU_INFERENCE
    if may_be_one or (batch == 1 and form is not Form.CONVERTER and not has_gpu()):
        strides = [1, 1, stride, stride, 1]
        return tf.squeeze(tf.nn.conv3d(tf.expand_dims(x, 1), kernel[None], strides, padding), 1)
    return tf.nn.conv2d(x, kernel, stride, padding)


def _rows(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[-1]])


def _like(rows: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(rows, [-1, *x.shape[1:3], rows.shape[-1]])


def _neighbours(x: tf.Tensor, axis: int) -> tf.Tensor:
    """Each pixel's channels between those of its two neighbours along `axis`."""
    padded = tf.pad(x, _along(axis, [1, 1], [0, 0]))
    size = _along(axis, x.shape[axis], -1)
    return tf.concat([tf.slice(padded, _along(axis, shift, 0), size) for shift in range(3)], 3)


def _along(axis: int, value: Any, elsewhere: Any) -> list[Any]:
    """One value for each of four axes."""
    return [value if i == axis else elsewhere for i in range(4)]


def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A 1x1 or 3x3 convolution with zero padding."""
    if kernel.shape[0] == 1:
        return _like(_rows(x) @ _rows(kernel), x)
    if x.shape[1] * x.shape[2] <= x.shape[3] // 2:
        return _through_patches(x, kernel)
    if onednn_has("avx512f") and (x.shape[0] or 0) > 1:
        return conv2d(x, kernel, 1, "SAME")
    return _with_fast_kernel_gradient(x, kernel)


@tf.custom_gradient
def _through_patches(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Backward]:
    patches = _rows(_neighbours(_neighbours(x, 2), 1))

    def backward(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        dx = _like(tf.matmul(_rows(dy), _rows(kernel), transpose_b=True), x)
        for axis in 1, 2:
            count, thirds = x.shape[axis], tf.split(dx, 3, 3)
            padded = [
                tf.pad(third, _along(axis, [shift, 2 - shift], [0, 0]))
                for shift, third in enumerate(thirds)
            ]
            dx = tf.split(tf.add_n(padded), [1, count, 1], axis)[1]
        return dx, tf.reshape(tf.matmul(patches, _rows(dy), transpose_a=True), kernel.shape)

    return _like(patches @ _rows(kernel), x), backward


@tf.custom_gradient
def _with_fast_kernel_gradient(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Backward]:
    def backward(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        dx = tf.nn.conv2d_transpose(dy, kernel, tf.shape(x), 1, "SAME")
        width, (inputs, outputs) = x.shape[2], kernel.shape[2:]
        # Flattened, a shift by one row is a slice that copies nothing.
        flat = _rows(tf.pad(x, [[0, 0], [1, 1], [0, 0], [0, 0]]))
        shifted = _rows(_neighbours(tf.pad(dy, [[0, 0], [0, 2], [0, 0], [0, 0]]), 2))[: -2 * width]
        parts = flat[: -2 * width], flat[width:-width], flat[2 * width :]
        taps = tf.stack([tf.matmul(part, shifted, transpose_a=True) for part in parts])
        taps = tf.reverse(tf.reshape(taps, [3, inputs, 3, outputs]), [2])
        return dx, tf.transpose(taps, [0, 2, 1, 3])

    return conv2d(x, kernel, 1, "SAME"), backward


def upsample_and_convolve(x: tf.Tensor, kernel: tf.Tensor, method: str) -> tf.Tensor:
    """A 3x3 convolution of `x` upsampled by 2, for a quarter of the arithmetic.

    Mixing channels commutes with resampling, so each tap's mix is taken at the small size, and
    only then upsampled, shifted and summed.
    """
    _, height, width, inputs = x.shape
    outputs = kernel.shape[3]

    def spread(size: int) -> tf.Tensor:
        padded = np.pad(resize_matrix(size, 2 * size, method), [(1, 1), (0, 0)])
        return tf.constant(np.hstack([padded[tap : tap + 2 * size] for tap in range(3)]), x.dtype)

    side_by_side = tf.transpose(tf.reshape(kernel, [9, inputs, outputs]), [1, 0, 2])
    taps = _rows(x) @ tf.reshape(side_by_side, [inputs, 9 * outputs])
    taps = tf.reshape(taps, [-1, height, width, 3, 3, outputs])
    # To column tap, column, batch, row tap, row, channel.
    taps = tf.transpose(taps, [4, 2, 0, 3, 1, 5])
    y = spread(width) @ tf.reshape(taps, [3 * width, -1])
    y = tf.transpose(tf.reshape(y, [2 * width, -1, 3 * height, outputs]), [2, 1, 0, 3])
    y = spread(height) @ tf.reshape(y, [3 * height, -1])
    return tf.transpose(tf.reshape(y, [2 * height, -1, 2 * width, outputs]), [1, 0, 2, 3])


@tf.custom_gradient
def elu(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """ELU whose gradient is one pass over its output, in place of three over its input."""
    y = tf.nn.elu(x)
    return y, lambda dy: tf.raw_ops.EluGrad(gradients=dy, outputs=y)
