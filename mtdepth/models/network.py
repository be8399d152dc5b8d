"""The one builder: a recipe in, a Keras functional model out."""

from __future__ import annotations

import random

import keras

from mtdepth.layers.trust import Trust
from mtdepth.models.decoders import DECODERS
from mtdepth.models.encoders import find_encoder
from mtdepth.recipes import Recipe


def build_network(recipe: Recipe, classes: int, precision: str = "float32") -> keras.Model:
    """The network, with seeded random weights. Its layer "encoder" is a model of its own.

    Input: RGB in [0, 1], [B, height, width, 3]. Outputs, as the recipe's tasks ask:
    "disparity_0" (full size; with the paper's decoder also "disparity_1" to "disparity_3", each
    half the last), float32 [B, h, w, views], as a fraction of width; "logits", [B, h, w, classes];
    "uncertainty", float32 [B, h, w, 1].
    """
    encoder, decode = find_encoder(recipe.encoder), DECODERS[recipe.decoder]
    policy, random_state = keras.config.dtype_policy(), random.getstate()
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    random.seed(recipe.seed)  # Keras draws each initializer's seed from here
    try:
        image = keras.Input((recipe.height, recipe.width, 3), name="image")
        pyramid = keras.Model(image, encoder.encode(image, recipe), name="encoder")(image)
        if encoder.neck:
            pyramid = encoder.neck(image, pyramid, recipe)
        outputs = decode(pyramid, recipe, classes)
        if recipe.has_uncertainty:
            read = [outputs["uncertainty"], image, pyramid[2], pyramid[3]]
            outputs["uncertainty"] = Trust("uncertainty")(read)
        return keras.Model(image, outputs, name="mtdepth")
    finally:
        keras.config.set_dtype_policy(policy)
        random.setstate(random_state)
