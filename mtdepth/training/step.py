"""The one training step: augment, predict, measure, update."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mtdepth.core.classes import ClassTable
from mtdepth.data.augment import Tensors, augment
from mtdepth.data.reference import in_reference_units
from mtdepth.errors import UserError
from mtdepth.layers.forms import Form, compiled, using
from mtdepth.layers.normalization import assign_locally
from mtdepth.losses.objective import class_maps, loss_terms, total_loss
from mtdepth.losses.uncertainty import uncertainty_loss
from mtdepth.models.weights import weights_of
from mtdepth.recipes import Recipe
from mtdepth.training.optimizer import Optimizer

# A step's results beside its terms: those that are logged, and those that only steer the run.
LOGGED = {"loss", "surprise", "rate", "disparity", "skipped", "pairs_per_s", "waiting_share"}
UNLOGGED = {"applied", "averaging_rate", "cross_task_on", "spread", "step", "stop"}


class TrainStep:
    """Call it with a batch and the step's controls; it returns that step's scalars.

    The controls are "rate", "averaging_rate", "cross_task_on" and any others; all come back
    averaged over the replicas. With `xla` the whole step is one XLA program (two, around the
    exchange of gradients, on several devices). Without it, only the augmentation and the losses
    are: the CPU's own convolutions are faster than XLA's, and its elementwise work is slower.
    `form` is the layers'; XLA needs the plain one.
    """

    def __init__(
        self,
        network: keras.Model,
        recipe: Recipe,
        *,
        xla: bool,
        form: Form = Form.PLAIN,
        classes: ClassTable | None = None,
        reference_baseline_m: float | None = None,
    ) -> None:
        self.network, self.recipe, self.form = network, recipe, form
        self.reference_baseline_m = reference_baseline_m
        self.classes = classes
        self.strategy = tf.distribute.get_strategy()
        for name, _ in recipe.extra_losses:
            if name in LOGGED | UNLOGGED:
                raise UserError(f"A run logs {name!r} itself. Give your loss another name.")
        weights = weights_of(network)
        scaled = network.get_layer("encoder").compute_dtype == "float16"
        self.optimizer = Optimizer([w for w in weights if w.variable.trainable], recipe, scaled)
        self.variables = {f"network/{weight.name}": weight.variable.value for weight in weights}
        self.variables |= {f"optimizer/{name}": v for name, v in self.optimizer.state.items()}
        # What layers such as dropout draw their random numbers from.
        known = {id(weight.variable) for weight in weights}
        seeds = [variable for variable in network.variables if id(variable) not in known]
        self.variables |= {f"seed/{number}": seed.value for number, seed in enumerate(seeds)}
        self._statistics = [weight.variable.value for weight in weights if weight.is_statistic]
        self.averages: list[tuple[keras.Variable, tf.Variable]] = []
        if recipe.average_share:
            for weight in weights:
                average = variable = weight.variable.value
                # A count has no mean, and no step changes a frozen layer.
                if variable.dtype.is_floating and weight.layer.trainable:
                    average = tf.Variable(tf.zeros(variable.shape), trainable=False)
                    self.averages.append((weight.variable, average))
                self.variables[f"average/{weight.name}"] = average

        self._prepare = compiled(self._augmented)
        # A plugin's term may use operators that XLA lacks, such as a resize's gradient.
        self._measure = self._losses if recipe.extra_losses else compiled(self._losses)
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
        was_applied = applied > 0
        for variable, before in zip(self._statistics, statistics, strict=True):
            assign_locally(variable, tf.where(was_applied, variable, before))
        for weight, average in self.averages:
            tf.raw_ops.ResourceApplyGradientDescent(  # moves it toward the weight, in place
                var=average.handle, alpha=controls["averaging_rate"], delta=average - weight.value
            )
        return applied

    def _forward_backward(self, stored: Tensors, cross_task_on: tf.Tensor) -> tuple[Any, Tensors]:
        batch = self._prepare(stored)
        with tf.GradientTape() as tape, using(self.form):
            outputs = self.network(batch["left"], training=True)
        if self.network.losses:
            raise UserError(
                "The encoder has a regularizer or calls add_loss, which would have no effect. Use "
                "--weight_decay, or register a loss."
            )
        scale = self.optimizer.loss_scale
        output_gradients, scalars = self._measure(outputs, batch, cross_task_on, scale)
        weights = [weight.variable.value for weight in self.optimizer.weights]
        zero = tf.UnconnectedGradients.ZERO
        gradients = tape.gradient(outputs, weights, output_gradients, unconnected_gradients=zero)
        return list(map(tf.convert_to_tensor, gradients)), scalars  # an embedding's is sparse

    def _augmented(self, stored: Tensors) -> Tensors:
        batch = in_reference_units(augment(stored, self.recipe), self.reference_baseline_m)
        if self.recipe.semantic and self.classes:
            batch |= class_maps(batch["labels"], self.classes)
        return batch

    def _losses(
        self, outputs: Tensors, batch: Tensors, cross_task_on: tf.Tensor, scale: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        """The scaled loss's gradient with respect to the network's outputs, and the scalars."""
        with tf.GradientTape() as tape:
            tape.watch(outputs)
            scalars = loss_terms(outputs, batch, self.recipe)
            scalars["loss"] = total_loss(scalars, self.recipe, cross_task_on)
            scaled = scalars["loss"] * scale
            if self.recipe.has_uncertainty:
                scalars["surprise"] = uncertainty_loss(outputs, batch)
                scaled += scalars["surprise"] * scale
        if self.recipe.depth:
            disparity = outputs["disparity_0"][..., 0]
            scalars["disparity"] = tf.reduce_mean(disparity)
            scalars["spread"] = tf.reduce_mean(tf.math.reduce_std(disparity, [1, 2]))
        zero = tf.UnconnectedGradients.ZERO
        return tape.gradient(scaled, outputs, unconnected_gradients=zero), scalars
