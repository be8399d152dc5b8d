"""The parts of a DINOv2 vision transformer."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from mtdepth.layers.cpu_kernels import conv2d
from mtdepth.layers.forms import Form, current_form, fused_in_cpu_training
from mtdepth.layers.resampling import resize_by_matrices

PATCH_PX = 14
TRAINED_GRID = 37  # DINOv2 learned its positions on 518 x 518 images
HEAD_CHANNELS = 64
MOST_KEPT_SCORES = 2**27  # of attention, in one block and batch: 0.5 GB in float32


class Tokens(keras.layers.Layer):
    """An image [B, H, W, 3] as a class token and one token per cell of `grid`: [B, 1 + N, C]."""

    def __init__(self, grid: tuple[int, int], channels: int, **options: Any) -> None:
        super().__init__(**options)
        self.grid, self.channels = grid, channels

    def build(self, shape: tuple[int, ...]) -> None:
        small = keras.initializers.RandomNormal(stddev=0.02)
        self.kernel = self.add_weight((PATCH_PX, PATCH_PX, 3, self.channels), name="kernel")
        self.bias = self.add_weight((self.channels,), "zeros", name="bias")
        self.summary = self.add_weight((1, 1, self.channels), "zeros", name="summary")
        self.positions = self.add_weight(
            (1, 1 + TRAINED_GRID**2, self.channels), small, name="positions"
        )

    def call(self, image: tf.Tensor) -> tf.Tensor:
        rows, columns = self.grid
        image = resize_by_matrices(image, rows * PATCH_PX, columns * PATCH_PX)
        patches = conv2d(image, tf.convert_to_tensor(self.kernel), PATCH_PX, "VALID")
        positions = tf.convert_to_tensor(self.positions)
        table = tf.reshape(positions[:, 1:], [1, TRAINED_GRID, TRAINED_GRID, self.channels])
        patches += resize_by_matrices(table, rows, columns, "cubic") + self.bias
        tokens = tf.reshape(patches, [-1, rows * columns, self.channels])
        first = tf.tile(positions[:, :1] + self.summary, [tf.shape(tokens)[0], 1, 1])
        return tf.concat([first, tokens], 1)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape[0], 1 + self.grid[0] * self.grid[1], self.channels


class Linear(keras.layers.Layer):
    """A dense layer on [B, N, C], as one matrix product. `scaled` adds DINOv2's layer scale."""

    def __init__(self, units: int, scaled: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.units, self.scaled = units, scaled

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight((shape[-1], self.units), name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")
        if self.scaled:
            self.scale = self.add_weight((self.units,), "ones", name="scale")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        kernel, bias = tf.convert_to_tensor(self.kernel), tf.convert_to_tensor(self.bias)
        if self.scaled:
            kernel, bias = kernel * self.scale, bias * self.scale
        rows = tf.nn.bias_add(tf.reshape(x, [-1, x.shape[2]]) @ kernel, bias)
        return tf.reshape(rows, [-1, x.shape[1], self.units])

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return *shape[:-1], self.units


@fused_in_cpu_training
def _normalise(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tf.Tensor:
    wide = tf.cast(x, tf.float32)
    centred = wide - tf.reduce_mean(wide, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
    return tf.cast(centred * tf.math.rsqrt(variance + 1e-6) * gamma + beta, x.dtype)


class LayerNorm(keras.layers.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.gamma = self.add_weight(shape[-1:], "ones", name="gamma", autocast=False)
        self.beta = self.add_weight(shape[-1:], "zeros", name="beta", autocast=False)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return _normalise(x, *map(tf.convert_to_tensor, (self.gamma, self.beta)))

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape


@fused_in_cpu_training
def _gelu(x: tf.Tensor) -> tf.Tensor:
    wide = tf.cast(x, tf.float32)
    return tf.cast(0.5 * wide * (1.0 + tf.math.erf(wide * 0.5**0.5)), x.dtype)


class Gelu(keras.layers.Layer):
    """The exact GELU, by erf: TensorFlow's own uses erfc, which ONNX lacks."""

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return _gelu(x)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape


class Attend(keras.layers.Layer):
    """Multi-head attention from queries, keys and values, each [B, N, C]."""

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        _, count, channels = inputs[0].shape
        split = [-1, count, max(1, channels // HEAD_CHANNELS), min(channels, HEAD_CHANNELS)]
        queries, keys, values = (tf.transpose(tf.reshape(x, split), [0, 2, 1, 3]) for x in inputs)
        scores = tf.matmul(queries * split[3] ** -0.5, keys, transpose_b=True)
        weights = tf.cast(tf.nn.softmax(tf.cast(scores, tf.float32)), values.dtype)
        return tf.reshape(tf.transpose(weights @ values, [0, 2, 1, 3]), [-1, count, channels])

    def compute_output_shape(self, shapes: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        return shapes[0]


@tf.custom_gradient
def _weights_first(x: tf.Tensor, *weights: tf.Tensor) -> Any:
    """Its arguments, as they are. On the way back, the gradient of `x` waits for the weights'.

    XLA could otherwise leave those for last, and keep what they are made from for every block.
    """

    def gradients(of_x: tf.Tensor, *of_weights: tf.Tensor) -> Any:
        total = tf.add_n([tf.reduce_sum(tf.cast(each, tf.float32)) for each in of_weights])
        zero = tf.where(tf.math.is_nan(total), total, 0.0)  # a plain 0 * total is optimised away
        return of_x + tf.cast(zero, of_x.dtype), *of_weights

    return [x, *weights], gradients


class Block(keras.layers.Layer):
    """One block of the transformer, whose layers are the model `body`.

    A gradient needs most of what a block computes, and its attention alone is [B, heads, N, N].
    Where that is large, the plain form, in which a GPU trains, keeps only the block's input, and
    computes the rest again on the way back. The results are the same.
    """

    def __init__(self, body: keras.Model, **options: Any) -> None:
        super().__init__(**options)
        self.body = body
        self.built = True

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        batch, count, channels = x.shape
        scores = (batch or 1) * max(1, channels // HEAD_CHANNELS) * count**2
        learns = training and self.trainable
        if learns and scores > MOST_KEPT_SCORES and current_form() is Form.PLAIN:
            weights = map(tf.convert_to_tensor, self.body.trainable_variables)
            return tf.recompute_grad(self._with_weights)(*_weights_first(x, *weights))
        return self.body(x)

    def _with_weights(self, x: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
        """The weights are arguments, so that their gradients need no variable of a replica."""
        with keras.StatelessScope(list(zip(self.body.trainable_variables, weights, strict=True))):
            return self.body(x)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape
