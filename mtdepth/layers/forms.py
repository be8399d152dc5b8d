"""The form in which the layers write their arithmetic into a graph.

Every form gives the same results. By default the layers are ordinary Keras, which can be called,
differentiated and compiled on any device. The trainer and the exporter switch on the others.
"""

from __future__ import annotations

import contextlib
import contextvars
import enum
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf


class Form(enum.Enum):
    PLAIN = enum.auto()
    CPU_TRAINING = enum.auto()  # see `cpu_kernels`; not for XLA
    CPU_INFERENCE = enum.auto()  # for any batch size
    CONVERTER = enum.auto()  # the operators that ONNX and LiteRT know


_FORM = contextvars.ContextVar("form", default=Form.PLAIN)


@contextlib.contextmanager
def using(form: Form) -> Iterator[None]:
    """Layers that this thread calls inside the block take `form`."""
    token = _FORM.set(form)
    try:
        yield
    finally:
        _FORM.reset(token)


def current_form() -> Form:
    return _FORM.get()


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def inference_form() -> Form:
    """The fastest for this machine."""
    return Form.PLAIN if has_gpu() else Form.CPU_INFERENCE


def compiled(function: Callable[..., Any]) -> Any:
    """`function` as one XLA program."""

    def traced(*args: Any) -> Any:
        with using(Form.PLAIN):
            return function(*args)

    return tf.function(traced, jit_compile=True, autograph=False)


def fused_in_cpu_training(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """In that form, `function` and its gradient are each an XLA program, which keeps no
    intermediate results."""

    def gradients(dy: tf.Tensor, *args: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(args)
            y = function(*args)
        return tape.gradient(y, args, dy)

    forward, backward = compiled(function), compiled(gradients)

    @tf.custom_gradient
    def fused(*args: tf.Tensor) -> Any:
        return forward(*args), lambda dy: backward(dy, *args)

    def call(*args: tf.Tensor) -> tf.Tensor:
        return fused(*args) if current_form() is Form.CPU_TRAINING else function(*args)

    return call
