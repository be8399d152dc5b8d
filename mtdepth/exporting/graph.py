"""The network with its pre- and post-processing: the graph that every export holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mtdepth.core.card import ModelCard
from mtdepth.geometry.camera import ASPECT_TOLERANCE, Camera
from mtdepth.inference.keras_backend import run_network
from mtdepth.inference.outputs import outputs_of
from mtdepth.inference.outputs.uncertainty import WITHHELD_OVER
from mtdepth.layers.forms import Form, using
from mtdepth.layers.resampling import to_network_size

IMAGE = tf.TensorSpec([None, None, None, 3], tf.uint8, "image")


def serving_function(network: keras.Model, card: ModelCard, form: Form) -> Any:
    """From "image", uint8 RGB [N, H, W, 3], to each output's results, [N, H, W].

    Depth is 0 under the training camera's mask, for a size that is not known to be that camera's,
    and for a frame unlike the training data. For unrectified frames, the results are those of the
    rectified frame.
    """

    def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels, size = tf.cast(image, tf.float32), tf.shape(image)[1:3]
        fits_raw = None
        if card.unrectified and card.camera and card.camera.raw:
            fits_raw = _fits(size, card.camera.raw.size, card.same_camera)
            pixels, size = _rectify(pixels, card.camera), tf.constant(card.camera.size[::-1])
        if card.uncut_size:
            rows = _kept_rows(size, card)
            below, size = size[0] - rows, tf.stack([rows, size[1]])
            pixels = pixels[:, :rows]
        with using(form):
            pixels = to_network_size(pixels, card.recipe.height, card.recipe.width)
            small = run_network(network, card.recipe, pixels)
        scale = _depth_scale(card, size, fits_raw) if card.cameras else None
        if "uncertainty" in small:  # a withheld frame has one value everywhere
            scale *= tf.cast(small["uncertainty"][:, :1, :1] < WITHHELD_OVER, tf.float32)
        results = {}
        for output in outputs_of(card.recipe):
            enlarge = _enlarge_smoothly if output.is_smooth else _enlarge
            values, width = enlarge(small[output.name], size), tf.cast(size[1], tf.float32)
            for name, result in output.results(values, width, scale).items():
                if card.uncut_size:
                    result = _with_empty_rows(result, below, output.no_value)
                results[name] = result
        return results

    return tf.function(serve, input_signature=[IMAGE], autograph=False)


def _kept_rows(size: tf.Tensor, card: ModelCard) -> tf.Tensor:
    """The rows that the network sees of a whole frame. Input at the network's own size is taken
    as it is, since `Model` has already cut and resized that."""
    assert card.uncut_size
    is_resized = _has_size(size, (card.recipe.width, card.recipe.height))
    is_uncut = tf.logical_and(_has_aspect(size, card.uncut_size), tf.logical_not(is_resized))
    top = size[0] * round(100 * card.top_share) // 100
    return tf.where(is_uncut, top, size[0])


def _with_empty_rows(values: tf.Tensor, count: tf.Tensor, no_value: int) -> tf.Tensor:
    """By padding with 0: padding uint8 with another value converts to invalid ONNX."""
    shifted = tf.cast(values, tf.float32) - no_value
    return tf.cast(tf.pad(shifted, [[0, 0], [0, count], [0, 0]]) + no_value, values.dtype)


def _fits(size: tf.Tensor, of: tuple[int, int], may_be_resized: bool) -> tf.Tensor:
    return _has_aspect(size, of) if may_be_resized else _has_size(size, of)


def _has_size(size: tf.Tensor, of: tuple[int, int]) -> tf.Tensor:
    return tf.logical_and(size[0] == of[1], size[1] == of[0])


def _has_aspect(size: tf.Tensor, of: tuple[int, int]) -> tf.Tensor:
    height, width = tf.unstack(tf.cast(size, tf.float32))
    return tf.abs(of[0] / of[1] * height / width - 1) <= ASPECT_TOLERANCE


def _depth_scale(card: ModelCard, size: tf.Tensor, fits_raw: tf.Tensor | None) -> tf.Tensor:
    """`ModelCard.camera_for` in a graph: depth times disparity, or 0 where there is no depth."""
    main, *others = card.cameras
    scale = tf.where(_fits(size, main.size, card.same_camera), main.depth_m(1.0), 0.0)
    for camera in others:
        scale = tf.where(_has_size(size, camera.size), camera.depth_m(1.0), scale)
    if fits_raw is not None:
        scale = tf.where(fits_raw, scale, 0.0)
    if card.mask is not None:
        scale *= _enlarge(tf.constant(card.mask[None], tf.float32), size)
    return scale


def _enlarge_smoothly(maps: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.squeeze(tf.image.resize(maps[..., None], size), 3)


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
