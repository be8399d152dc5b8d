"""Running a model from its recipe and weights, in TensorFlow."""

from __future__ import annotations

import hashlib

import keras
import numpy as np
import tensorflow as tf

from mtdepth import plugins
from mtdepth.core.card import ModelCard
from mtdepth.errors import UserError, first_few
from mtdepth.inference.outputs import TRAINING_ONLY, outputs_of
from mtdepth.io.files import value_digest
from mtdepth.layers.forms import has_gpu, inference_form, using
from mtdepth.layers.resampling import enlarged
from mtdepth.models.network import build_network
from mtdepth.models.weights import load_matching
from mtdepth.recipes import Recipe


def run_network(network: keras.Model, recipe: Recipe, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
    """Each output's float32 [N, h, w, 1], from float32 pixels in [0, 255] at the network's size."""
    raw, outputs = network(pixels * (1 / 255)), outputs_of(recipe)
    if unknown := set(raw) - {output.source for output in outputs} - TRAINING_ONLY:
        raise UserError(
            f"The network's output {min(unknown)!r} would be dropped. Describe it in "
            "mtdepth/inference/outputs."
        )
    size = recipe.height, recipe.width
    maps = {out.name: out.from_network(raw[out.source], size) for out in outputs}
    return {out.name: enlarged(maps[out.name], size, out.is_smooth) for out in outputs}


class KerasBackend:
    """A float32 network, traced once for its own size, whatever the sizes of the images."""

    rectifies = False

    def __init__(self, card: ModelCard, weights: dict[str, np.ndarray], source: object) -> None:
        plugins.require(card.plugins, card.recipe, source, "encoder")
        self.card, self.size = card, (card.recipe.height, card.recipe.width)
        self.network = build_network(card.recipe, card.class_count)
        if missing := load_matching(self.network, weights):
            raise UserError(
                f"The weights in {source} do not fit its recipe and classes ({first_few(missing)})."
                " Restore its recipe.json and classes.json."
            )
        signature = [tf.TensorSpec(self.network.input_shape, tf.uint8)]
        self._forward = tf.function(self._maps, input_signature=signature, autograph=False)
        self._logits = tf.function(self._scores, input_signature=signature, autograph=False)

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        maps = self._forward(self._batch(images))
        return {name: values.numpy()[: len(images)] for name, values in maps.items()}

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self._logits(self._batch(images)).numpy()[: len(images)]

    def fingerprint(self) -> str:
        weights = hashlib.sha256()
        for array in self.network.get_weights():
            weights.update(np.ascontiguousarray(array).data)
        return value_digest([self.card.to_json(), weights.hexdigest()])

    def _batch(self, images: np.ndarray) -> np.ndarray:
        """A plugin's Conv2D takes 50 times as long for one image as for two: see `conv2d` in
        `layers.cpu_kernels`, which our own layers use."""
        if len(images) == 1 and self.card.recipe.encoder in plugins.ENCODERS and not has_gpu():
            return np.concatenate([images, images])
        return images

    def _maps(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        with using(inference_form()):
            maps = run_network(self.network, self.card.recipe, tf.cast(images, tf.float32))
        outputs = outputs_of(self.card.recipe)
        return {out.name: tf.cast(maps[out.name][..., 0], out.dtype) for out in outputs}

    def _scores(self, images: tf.Tensor) -> tf.Tensor:
        with using(inference_form()):
            return self.network(tf.cast(images, tf.float32) / 255)["logits"]
