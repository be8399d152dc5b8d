"""Convolution with symmetric zero padding."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from mtdepth.layers import cpu_kernels
from mtdepth.layers.forms import Form, current_form
from mtdepth.layers.resampling import upsample


class Conv(keras.layers.Layer):
    """A square convolution, padded by size // 2 on every side.

    Keras's "same" pads one side only at stride 2, which shifts pretrained weights by a pixel.
    """

    def __init__(
        self,
        filters: int,
        size: int = 3,
        stride: int = 1,
        elu: bool = False,
        bias: float | None = 0.0,
        start: Any = "glorot_uniform",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.filters, self.size, self.stride = filters, size, stride
        self.elu = elu
        self.starts = start, bias

    def build(self, shape: tuple[int, ...]) -> None:
        kernel, bias = self.starts
        sizes = self.size, self.size, shape[-1], self.filters
        self.kernel = self.add_weight(sizes, kernel, name="kernel")
        self.bias = None
        if bias is not None:
            self.bias = self.add_weight(sizes[3:], keras.initializers.Constant(bias), name="bias")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = self._convolve(
            x, tf.convert_to_tensor(self.kernel), current_form() is Form.CPU_TRAINING
        )
        if self.bias is not None:
            x = tf.nn.bias_add(x, self.bias)
        return _elu(x) if self.elu else x

    def _convolve(self, x: tf.Tensor, kernel: tf.Tensor, cpu_training: bool) -> tf.Tensor:
        if cpu_training and self.size == 1 and self.stride > 1:
            return cpu_kernels.convolve(x[:, :: self.stride, :: self.stride], kernel)
        if cpu_training and self.stride == 1 and self.size <= 3:
            return cpu_kernels.convolve(x, kernel)
        if self.stride == 1:
            return cpu_kernels.conv2d(x, kernel, 1, "SAME")
        return cpu_kernels.conv2d(_padded(x, self.size), kernel, self.stride, "VALID")

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape[0], -(-shape[1] // self.stride), -(-shape[2] // self.stride), self.filters


class DepthwiseConv(keras.layers.Layer):
    """A square convolution of each channel by itself, padded as `Conv` is, without a bias.

    The kernel is [size, size, 1, C]: as in `Conv`, the last axis is the output's channels.
    """

    def __init__(self, size: int = 3, stride: int = 1, **options: Any) -> None:
        super().__init__(**options)
        self.size, self.stride = size, stride

    def build(self, shape: tuple[int, ...]) -> None:
        sizes = self.size, self.size, 1, shape[-1]
        self.kernel = self.add_weight(sizes, "lecun_uniform", name="kernel")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        kernel = tf.reshape(self.kernel, [self.size, self.size, -1, 1])
        strides = [1, self.stride, self.stride, 1]
        if current_form() is Form.CPU_TRAINING:
            # With listed margins the gradients are TensorFlow's own, which on several threads are
            # faster than oneDNN's. In bfloat16 they can be 30 times slower than in float32.
            x32, kernel32 = tf.cast(x, tf.float32), tf.cast(kernel, tf.float32)
            y = tf.nn.depthwise_conv2d(x32, kernel32, strides, _margins(self.size))
            return tf.cast(y, x.dtype)
        if self.stride == 1:
            return tf.nn.depthwise_conv2d(x, kernel, strides, "SAME")
        return tf.nn.depthwise_conv2d(_padded(x, self.size), kernel, strides, "VALID")

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape[0], -(-shape[1] // self.stride), -(-shape[2] // self.stride), shape[3]


def _margins(size: int) -> list[list[int]]:
    margin = [size // 2] * 2
    return [[0, 0], margin, margin, [0, 0]]


def _padded(x: tf.Tensor, size: int) -> tf.Tensor:
    return tf.pad(x, _margins(size)) if size > 1 else x


class Elu(keras.layers.Layer):
    def call(self, x: tf.Tensor) -> tf.Tensor:
        return _elu(x)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape


def _elu(x: tf.Tensor) -> tf.Tensor:
    return cpu_kernels.elu(x) if current_form() is Form.CPU_TRAINING else tf.nn.elu(x)


class UpConv(Conv):
    """Upsampling by 2, then a 3x3 convolution."""

    def __init__(self, filters: int, method: str, **options: Any) -> None:
        super().__init__(filters, **options)
        self.method = method

    def _convolve(self, x: tf.Tensor, kernel: tf.Tensor, cpu_training: bool) -> tf.Tensor:
        if cpu_training and x.shape[3] >= cpu_kernels.WIDE:
            return cpu_kernels.upsample_and_convolve(x, kernel, self.method)
        return super()._convolve(upsample(x, self.method), kernel, cpu_training)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return shape[0], 2 * shape[1], 2 * shape[2], self.filters
