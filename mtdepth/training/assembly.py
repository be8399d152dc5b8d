"""A network and its step, in the precision and the form that suit the devices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from mtdepth.core import devices
from mtdepth.core.card import ModelCard
from mtdepth.layers.forms import Form
from mtdepth.models.network import build_network
from mtdepth.training import cluster
from mtdepth.training.step import TrainStep


def build_step(card: ModelCard, precision: str, xla: bool = True) -> TrainStep:
    """An NVIDIA GPU compiles the whole step, a CPU parts of it, and another maker's GPU none."""
    gpus = devices.gpus()
    whole = xla and devices.are_nvidia(gpus)
    in_parts = xla and not gpus
    with cluster.strategy().scope():
        step = TrainStep(
            build_network(card.recipe, card.class_count, precision),
            card.recipe,
            xla=whole,
            form=Form.PLAIN if gpus else Form.CPU_TRAINING,
            classes=card.classes,
            reference_baseline_m=card.reference_baseline_m,
        )
    if not (whole or in_parts):
        step.function = _without_xla(step.function)
    return step


def _without_xla(function: Callable[..., Any]) -> Any:
    """`function` as one ordinary graph. While that is traced, every `tf.function` in it is called
    as plain Python, so none of them is compiled."""

    def traced(*args: Any) -> Any:
        before = tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(True)
        try:
            return function(*args)
        finally:
            tf.config.run_functions_eagerly(before)

    return tf.function(traced, autograph=False)
