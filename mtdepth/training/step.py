"""The one training step: augment, predict, measure, update."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mtdepth.data.augment import augment
from mtdepth.layers.compilation import compiled
from mtdepth.layers.normalization import assign_locally
from mtdepth.losses.objective import Tensors, loss_terms, total_loss
from mtdepth.models.network import named_weights
from mtdepth.recipes import Recipe
from mtdepth.training.optimizer import Optimizer


class TrainStep:
    """Call it with a batch and the step's controls; it returns that step's scalars.

    The controls are "rate", "averaging_rate", "cross_task_on" and any others; all come back
    averaged over the replicas. With `xla` the whole step is one XLA program (two, around the
    exchange of gradients, on several devices). Without it, only the augmentation and the losses
    are: the CPU's own convolutions are faster than XLA's, and its elementwise work is slower.
    """

    def __init__(
        self,
        network: keras.Model,
        recipe: Recipe,
        *,
        xla: bool,
        sky: int | None = None,
    ) -> None:
        self.network, self.recipe, self.sky = network, recipe, sky
        self.strategy = tf.distribute.get_strategy()
        weights = named_weights(network)
        trainable = {name: weight.value for name, weight in weights.items() if weight.trainable}
        scaled = network.get_layer("encoder").compute_dtype == "float16"
        self.optimizer = Optimizer(trainable, recipe, scaled)
        self.variables = {f"network/{name}": weight.value for name, weight in weights.items()}
        self.variables |= {f"optimizer/{name}": v for name, v in self.optimizer.state.items()}
        self._statistics = [w.value for w in weights.values() if w.name in ("mean", "variance")]
        self._averages = []
        for name, weight in weights.items() if recipe.average_share else ():
            self.variables[f"average/{name}"] = tf.Variable(tf.zeros(weight.shape), trainable=False)
            self._averages.append((self.variables[f"average/{name}"], weight.value))

        self._augment = compiled(lambda batch: augment(batch, recipe))
        self._measure = compiled(self._loss_and_slopes)
        self._gradients, self._update = self._forward_backward, self._apply
        if self.strategy.num_replicas_in_sync == 1:
            whole = self._on_replica
            self.function = compiled(whole) if xla else tf.function(whole, autograph=False)
        else:
            if xla:
                self._gradients, self._update = compiled(self._gradients), compiled(self._update)
            self.function = tf.function(self._on_all_replicas, autograph=False)

    def __call__(self, batch: Tensors, controls: Mapping[str, float]) -> dict[str, tf.Tensor]:
        return self.function(batch, {name: np.float32(value) for name, value in controls.items()})

    def _on_all_replicas(self, batch: Tensors, controls: Tensors) -> Tensors:
        results = self.strategy.run(self._on_replica, (batch, controls))
        return self.strategy.experimental_local_results(results)[0]

    def _on_replica(self, batch: Tensors, controls: Tensors) -> Tensors:
        statistics = [variable.read_value() for variable in self._statistics]
        gradients, scalars = self._gradients(batch, controls["cross_task_on"])
        scalars = {**scalars, **controls}
        if (replicas := self.strategy.num_replicas_in_sync) > 1:
            own = [*gradients, tf.stack(list(scalars.values()))]
            sums = tf.distribute.get_replica_context().all_reduce("SUM", own)
            *gradients, means = (total / replicas for total in sums)
            scalars = dict(zip(scalars, tf.unstack(means), strict=True))
        return {
            **scalars,
            "applied": self._update(gradients, scalars["loss"], statistics, controls),
        }

    def _apply(
        self,
        gradients: list[tf.Tensor],
        loss: tf.Tensor,
        statistics: list[tf.Tensor],
        controls: Tensors,
    ) -> tf.Tensor:
        """Update the weights, or else put batch norm's `statistics` back as they were."""
        applied = self.optimizer.apply(gradients, loss, controls["rate"])
        for variable, before in zip(self._statistics, statistics, strict=True):
            assign_locally(variable, tf.where(applied > 0, variable, before))
        for average, weight in self._averages:
            tf.raw_ops.ResourceApplyGradientDescent(  # moves it toward the weight, in place
                var=average.handle, alpha=controls["averaging_rate"], delta=average - weight
            )
        return applied

    def _forward_backward(self, batch: Tensors, cross_task_on: tf.Tensor) -> tuple[Any, Tensors]:
        targets = self._augment(batch)
        with tf.GradientTape() as tape:
            outputs = self.network(targets["left"], training=True)
        slopes, scalars = self._measure(outputs, targets, cross_task_on, self.optimizer.loss_scale)
        weights = list(self.optimizer.weights.values())
        zero = tf.UnconnectedGradients.ZERO
        return tape.gradient(outputs, weights, slopes, unconnected_gradients=zero), scalars

    def _loss_and_slopes(
        self, outputs: Tensors, targets: Tensors, cross_task_on: tf.Tensor, scale: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        """The scaled loss's gradient with respect to the network's outputs, and the scalars."""
        with tf.GradientTape() as tape:
            tape.watch(outputs)
            scalars = loss_terms(outputs, targets, self.recipe, self.sky)
            scalars["loss"] = total_loss(scalars, self.recipe, cross_task_on)
            scaled = scalars["loss"] * scale
        if self.recipe.depth:
            disparity = outputs["disparity_0"][..., 0]
            scalars["disparity"] = tf.reduce_mean(disparity)
            scalars["spread"] = tf.reduce_mean(tf.math.reduce_std(disparity, [1, 2]))
        zero = tf.UnconnectedGradients.ZERO
        return tape.gradient(scaled, outputs, unconnected_gradients=zero), scalars
