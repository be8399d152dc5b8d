"""What a graph is being traced for, since XLA, converters and CPU kernels favour other forms."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

_TARGET = contextvars.ContextVar("target", default="tensorflow")


@contextlib.contextmanager
def tracing_for(name: str) -> Iterator[None]:
    """`name` is "xla", or "converter" for ONNX and LiteRT."""
    token = _TARGET.set(name)
    try:
        yield
    finally:
        _TARGET.reset(token)


def target() -> str:
    return _TARGET.get()


def under_xla() -> bool:
    return target() == "xla"


def compiled(function: Callable[..., Any]) -> Any:
    """`function` as one XLA program."""

    def traced(*args: Any) -> Any:
        with tracing_for("xla"):
            return function(*args)

    return tf.function(traced, jit_compile=True, autograph=False)


def fused_in_training(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """`function`, with one more argument: `training`. Where the training step is not compiled as
    a whole, it and its gradient are each an XLA program, which keeps no intermediate results."""

    def slopes(dy: tf.Tensor, *args: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(args)
            y = function(*args)
        return tape.gradient(y, args, dy)

    forward, backward = compiled(function), compiled(slopes)
    fused = tf.custom_gradient(lambda *args: (forward(*args), lambda dy: backward(dy, *args)))
    return lambda *args, training: (fused if training and not under_xla() else function)(*args)
