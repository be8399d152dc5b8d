"""The network as it would ship now, with the averaged weights, in the middle of a run."""

from __future__ import annotations

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from mtdepth.inference.outputs import TRAINING_ONLY
from mtdepth.layers.forms import inference_form, using
from mtdepth.layers.trust import maps_of, row_means, trust_of

Averages = Sequence[tuple[keras.Variable, tf.Variable]]  # each weight that has one, and its mean


class Shipped:
    def __init__(self, network: keras.Model, averages: Averages) -> None:
        self.trust = trust_of(network)
        outputs = {name: x for name, x in network.output.items() if name not in TRAINING_ONLY}
        if self.trust:
            outputs["error"] = self.trust.input[0]
            outputs["rows"] = keras.layers.Lambda(row_means, autocast=False)(maps_of(self.trust))
        tapped = keras.Model(network.input, outputs)

        def predict(images: tf.Tensor) -> dict[str, tf.Tensor]:
            with keras.StatelessScope(averages), using(inference_form()):
                results = tapped(tf.cast(images, tf.float32) / 255)
            if "logits" in results:
                results["labels"] = tf.argmax(results.pop("logits"), -1)
            return results

        signature = [tf.TensorSpec(network.input_shape, tf.uint8)]
        self._predict = tf.function(predict, input_signature=signature, autograph=False)

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """For uint8 [N, h, w, 3]: the network's outputs, with "labels" in place of the logits.

        With uncertainty, also what its last layer reads: the head's "error", and "rows".
        """
        return {name: values.numpy() for name, values in self._predict(images).items()}
