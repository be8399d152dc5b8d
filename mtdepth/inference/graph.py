"""The network with its pre- and post-processing: the graph that every export holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mtdepth.camera import ASPECT_TOLERANCE, CITYSCAPES_TOP_SHARE, Camera
from mtdepth.card import ModelCard
from mtdepth.classes import IGNORE
from mtdepth.errors import UserError, first_few
from mtdepth.layers.resampling import to_network_size
from mtdepth.models.network import build_network, load_matching

IMAGE = tf.TensorSpec([None, None, None, 3], tf.uint8, "image")
Tensors = dict[str, tf.Tensor]


class KerasBackend:
    """A float32 network, traced once for its own size, whatever the sizes of the images."""

    rectifies = False

    def __init__(self, card: ModelCard, weights: dict[str, np.ndarray], source: object) -> None:
        self.card = card
        self.network = build_network(card.recipe, card.class_count)
        if missing := load_matching(self.network, weights):
            raise UserError(
                f"The weights in {source} do not fit its recipe and classes ({first_few(missing)})."
                " Restore its recipe.json and classes.json."
            )
        signature = [tf.TensorSpec(self.network.input_shape, tf.uint8)]
        self._forward = tf.function(self._outputs, input_signature=signature, autograph=False)
        self._logits = tf.function(self._scores, input_signature=signature, autograph=False)

    def _outputs(self, images: tf.Tensor) -> Tensors:
        outputs = _predict(self.network, tf.cast(images, tf.float32))
        if "disparity" in outputs:
            outputs["disparity_px"] = outputs.pop("disparity")[..., 0] * images.shape[2]
        return outputs

    def _scores(self, images: tf.Tensor) -> tf.Tensor:
        return self.network(tf.cast(images, tf.float32) / 255)["logits"]

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        return {name: value.numpy() for name, value in self._forward(images).items()}

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self._logits(images).numpy()


def _predict(network: keras.Model, pixels: tf.Tensor) -> Tensors:
    """The "disparity" [N, h, w, 1] and uint8 "labels" [N, h, w] at the network's size."""
    outputs, results = network(pixels * (1 / 255)), {}
    if "disparity_0" in outputs:
        results["disparity"] = outputs["disparity_0"][..., :1]
    if "logits" in outputs:
        logits = outputs["logits"]
        if logits.shape[1] != pixels.shape[1]:
            logits = tf.image.resize(logits, pixels.shape[1:3])
        results["labels"] = tf.cast(tf.argmax(logits, 3, tf.int32), tf.uint8)
    return results


def serving_function(network: keras.Model, card: ModelCard) -> Any:
    """From "image", uint8 RGB [N, H, W, 3], to "depth_m", "disparity_px" and "labels".

    Each is [N, H, W]. Depth is 0 under the training camera's mask, and for a size that cannot be
    that camera's. For unrectified frames, the results are those of the rectified frame.
    """

    def serve(image: tf.Tensor) -> Tensors:
        pixels, size = tf.cast(image, tf.float32), tf.shape(image)[1:3]
        trusted = 1.0
        if card.unrectified and card.camera and card.camera.raw:
            trusted = _has_aspect(size, card.camera.raw.size)
            pixels, size = _rectify(pixels, card.camera), tf.constant(card.camera.size[::-1])
        if card.uncut_size:
            rows = _kept_rows(size, card)
            below, size = size[0] - rows, tf.stack([rows, size[1]])
            pixels = pixels[:, :rows]
        outputs = _predict(network, to_network_size(pixels, *network.input_shape[1:3]))
        results = {}
        if "disparity" in outputs:
            disparity = tf.squeeze(tf.image.resize(outputs["disparity"], size), 3)
            results["depth_m"] = trusted * _depth_scale(card, size) / tf.maximum(disparity, 1e-9)
            results["disparity_px"] = disparity * tf.cast(size[1], tf.float32)
            if card.mask is not None:
                results["depth_m"] *= _enlarge(tf.constant(card.mask[None], tf.float32), size)
        if "labels" in outputs:
            results["labels"] = _enlarge(outputs["labels"], size)
        if card.uncut_size:
            results = {name: _with_empty_rows(x, below) for name, x in results.items()}
        return results

    return tf.function(serve, input_signature=[IMAGE], autograph=False)


def _kept_rows(size: tf.Tensor, card: ModelCard) -> tf.Tensor:
    """`camera.kept_rows` for a whole frame. Input at the network's own size is taken as it is,
    since `Model` has already cut and resized that."""
    assert card.uncut_size
    is_resized = tf.logical_and(size[0] == card.recipe.height, size[1] == card.recipe.width)
    is_uncut = tf.logical_and(_has_aspect(size, card.uncut_size) > 0, tf.logical_not(is_resized))
    top = size[0] * round(100 * CITYSCAPES_TOP_SHARE) // 100
    return tf.where(is_uncut, top, size[0])


def _with_empty_rows(values: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Labels are shifted and padded with 0: padding uint8 with 255 converts to invalid ONNX."""
    rows = [[0, 0], [0, count], [0, 0]]
    if values.dtype != tf.uint8:
        return tf.pad(values, rows)
    return tf.cast(tf.pad(tf.cast(values, tf.int32) - IGNORE, rows) + IGNORE, tf.uint8)


def _has_aspect(size: tf.Tensor, of: tuple[int, int]) -> tf.Tensor:
    height, width = tf.unstack(tf.cast(size, tf.float32))
    return tf.cast(tf.abs(of[0] / of[1] * height / width - 1) <= ASPECT_TOLERANCE, tf.float32)


def _depth_scale(card: ModelCard, size: tf.Tensor) -> tf.Tensor:
    """`ModelCard.camera_for` in a graph: depth times disparity, or 0."""
    main, *others = card.cameras
    scale = main.depth_m(1.0) * _has_aspect(size, main.size)
    for camera in others:
        is_it = tf.logical_and(size[0] == camera.height, size[1] == camera.width)
        scale += tf.cast(is_it, tf.float32) * (camera.depth_m(1.0) - scale)
    return scale


def _enlarge(maps: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """`images.resize_nearest`, by gathers: runtimes round their own nearest resizes differently."""
    for axis in 2, 1:
        count = size[axis - 1]
        nearest = (2 * tf.range(count) + 1) * maps.shape[axis] // (2 * count)
        maps = tf.gather(maps, nearest, axis=axis)
    return maps


def _rectify(pixels: tf.Tensor, camera: Camera) -> tf.Tensor:
    """OpenCV's bilinear remap, from raw frames at any scale."""
    assert camera.raw
    width, height = camera.raw.size
    flat = tf.reshape(tf.image.resize(pixels, [height, width]), [-1, height * width, 3])
    source = camera.raw.source_pixels(camera).reshape(-1, 2).clip(0, [width - 1, height - 1])
    corner = np.minimum(source.astype(np.int32), [width - 2, height - 2])
    across, down = np.split((source - corner).astype(np.float32), 2, axis=1)
    first = tf.constant(corner[:, 1] * width + corner[:, 0], tf.int32)

    def blend(at: Callable[[int], tf.Tensor], stride: int, part: np.ndarray) -> tf.Tensor:
        start = at(0)
        return start + part * (at(stride) - start)

    def row(offset: int) -> tf.Tensor:
        return blend(lambda step: tf.gather(flat, first + (offset + step), axis=1), 1, across)

    return tf.reshape(tf.round(blend(row, width, down)), [-1, camera.height, camera.width, 3])
