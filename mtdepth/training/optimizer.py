"""AdamW and Muon, with loss scaling and a guard against non-finite steps."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from mtdepth.layers.normalization import assign_locally
from mtdepth.models.weights import Weight
from mtdepth.recipes import Recipe

BETA_1, EPSILON = 0.9, 1e-8
FIRST_LOSS_SCALE = 2.0**15
GOOD_STEPS_TO_DOUBLE = 1000
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Jordan et al., 2024
MUON_STEP = 0.2  # root mean square, over the rate: about that of Adam's steps (Liu et al., 2025)


def orthogonalised(kernel: tf.Tensor) -> tf.Tensor:
    """`kernel`, read as [inputs, outputs], with its singular values brought near to one value, and
    a root mean square near 1."""
    x = tf.math.l2_normalize(tf.reshape(kernel, [-1, kernel.shape[-1]]), epsilon=1e-30)
    tall, (linear, cubic, quintic) = x.shape[0] >= x.shape[1], NEWTON_SCHULZ
    identity = tf.eye(min(x.shape))
    cubic_identity, linear_identity = cubic * identity, linear * identity
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)
        # Nested, since TensorFlow adds three terms in an order that changes from run to run.
        factor = (quintic * gram + cubic_identity) @ gram + linear_identity
        x = x @ factor if tall else factor @ x
    return max(x.shape) ** 0.5 * tf.reshape(x, kernel.shape)


class Optimizer:
    """Each replica applies the same, already averaged, gradients to its own copy of the weights.

    Keras's optimizers make several passes over each weight, and with loss scaling they cannot be
    compiled under a strategy.
    """

    def __init__(self, weights: Sequence[Weight], recipe: Recipe, scaled: bool) -> None:
        self.weights, self.recipe, self.scaled = weights, recipe, scaled
        starts = {"updates": 0.0, "good_steps": 0.0, "loss_scale": FIRST_LOSS_SCALE}
        for weight in weights:
            starts[f"first/{weight.name}"] = tf.zeros(weight.variable.shape)
            if not self._takes_muon(weight):
                starts[f"second/{weight.name}"] = tf.zeros(weight.variable.shape)
        self.state = {name: tf.Variable(start, trainable=False) for name, start in starts.items()}

    @property
    def loss_scale(self) -> tf.Tensor:
        """What to multiply the loss by, so that float16 gradients do not underflow."""
        return self.state["loss_scale"].read_value() if self.scaled else tf.constant(1.0)

    def apply(self, gradients: Sequence[tf.Tensor], loss: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        """Update the weights, unless the loss or a gradient is not finite. Returns 1 or 0."""
        squares = tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients])
        applied = tf.cast(tf.math.is_finite(squares + loss), tf.float32)
        # A skipped step runs the same kernels with values that change nothing: a branch would
        # make the GPU wait for the host.
        factor, rate = applied / self.loss_scale, rate * applied
        betas = [tf.where(applied > 0, beta, 1.0) for beta in (BETA_1, self.recipe.beta_2)]
        count = self.state["updates"] + 1
        powers = BETA_1**count, self.recipe.beta_2**count
        encoder_rate = rate * self.recipe.encoder_rate_factor
        for weight, gradient in zip(self.weights, gradients, strict=True):
            variable, own_rate = weight.variable.value, encoder_rate if weight.in_encoder else rate
            gradient = tf.math.multiply_no_nan(gradient, factor)
            if self.recipe.weight_decay and weight.is_kernel:
                with tf.control_dependencies([gradient]):
                    assign_locally(variable, variable * (1 - own_rate * self.recipe.weight_decay))
            first = self.state[f"first/{weight.name}"]
            if self._takes_muon(weight):
                momentum = betas[0] * first + gradient
                assign_locally(first, momentum)
                direction = orthogonalised(gradient + BETA_1 * momentum)
                assign_locally(variable, variable - own_rate * MUON_STEP * direction)
                continue
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=first.handle,
                v=self.state[f"second/{weight.name}"].handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=own_rate,
                beta1=betas[0],
                beta2=betas[1],
                epsilon=EPSILON,
                grad=gradient,
            )
        assign_locally(self.state["updates"], count - 1 + applied)
        if self.scaled:
            self._adjust_scale(applied)
        return applied

    def _takes_muon(self, weight: Weight) -> bool:
        return self.recipe.muon and weight.is_hidden_in_decoder

    def _adjust_scale(self, applied: tf.Tensor) -> None:
        """Halve the loss scale after a skipped step, and double it after many good ones."""
        good = tf.where(applied > 0, self.state["good_steps"] + 1, 0.0)
        grows = good >= GOOD_STEPS_TO_DOUBLE
        factor = tf.where(applied > 0, tf.where(grows, 2.0, 1.0), 0.5)
        scale = tf.clip_by_value(self.loss_scale * factor, 1.0, 2.0**24)
        assign_locally(self.state["loss_scale"], scale)
        assign_locally(self.state["good_steps"], tf.where(grows, 0.0, good))
