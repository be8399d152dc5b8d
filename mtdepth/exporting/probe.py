"""The pictures on which an export is compared with its model."""

from __future__ import annotations

import keras
import numpy as np
import tensorflow as tf

from mtdepth.core.card import ModelCard
from mtdepth.images import resize_bilinear
from mtdepth.layers.trust import maps_of, trust_of

COARSE = 4  # a picture has one value for this many of the network's pixels, along each side
STEPS, STEP = 12, 16.0  # of the search for a familiar picture; in grey levels


def probe_for(network: keras.Model, card: ModelCard) -> np.ndarray:
    """Two smooth random pictures, at the size of the frames that the export is for."""
    camera = card.camera and (card.camera.raw if card.unrectified else card.camera)
    width, height = camera.size if camera else (card.recipe.width + 7, card.recipe.height + 5)
    coarse = np.random.default_rng(0).integers(0, 256, (2, 12, 24, 3), np.uint8)
    pictures = _familiar(coarse[0], network), coarse[1]
    return np.stack([resize_bilinear(picture, height, width) for picture in pictures])


def _familiar(picture: np.ndarray, network: keras.Model) -> np.ndarray:
    """The model would withhold a random picture's depth, and then that could not be compared. So
    the picture follows the gradient of its novelty, until the model takes it for a usual frame."""
    trust = trust_of(network)
    if trust is None:
        return picture
    features, size = keras.Model(network.input, maps_of(trust)), network.input_shape[1:3]
    values = resize_bilinear(picture, size[0] // COARSE, size[1] // COARSE)[None]
    values = tf.constant(values, tf.float32)
    for _ in range(STEPS):
        with tf.GradientTape() as tape:
            tape.watch(values)
            novelty, _ = trust.scores(features(tf.image.resize(values, size) / 255))
        if novelty <= 0:
            break
        values = tf.clip_by_value(values - STEP * tf.sign(tape.gradient(novelty, values)), 0, 255)
    return values[0].numpy().astype(np.uint8)
