"""Comparing an export with its model, on pictures made for that."""

from __future__ import annotations

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from mtdepth.core.card import ModelCard
from mtdepth.errors import UserError
from mtdepth.exporting.sizes import frame_size
from mtdepth.images import resize_bilinear
from mtdepth.inference.model import Model
from mtdepth.inference.prediction import Arrays
from mtdepth.layers.trust import maps_of, trust_of

COARSE = 4  # a picture has one value for this many of the network's pixels, along each side
STEPS, STEP = 12, 16.0  # of the search for a familiar picture; in grey levels


def difference_on_probes(
    reference: Model, run: Callable[[np.ndarray], Arrays], float16: bool
) -> float:
    """Refuse unless every output is within its tolerance. Returns the difference in depth."""
    probes = _probes(reference.network, reference.card)
    parts = [run(probe[None]) for probe in probes]  # a graph of fixed shapes takes one at a time
    got = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    expected = reference.predict(probes, unrectified=bool(reference.unrectified)).maps
    differences = {}
    for output in reference.outputs:
        difference = differences[output.name] = output.difference(got, expected)
        if not difference <= (output.float16_tolerance if float16 else output.tolerance):
            raise UserError(
                f"The export differs from the model ({output.name} by {difference:.1e}), so it "
                "was not written. Drop --float16 if it is set, and install the versions in "
                "constraints.txt."
            )
    return differences.get("disparity", 0.0)


def _probes(network: keras.Model, card: ModelCard) -> np.ndarray:
    """Two smooth random pictures, at the size of the frames that the export is for."""
    width, height = frame_size(card)
    detail = np.random.default_rng(0).integers(0, 128, (2, 12, 24, 3), np.uint8)
    detail[0, :6] += 128  # a bright top, or a small network would take it for noise
    pictures = _familiar(detail[0], network), 2 * detail[1]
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
