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
from mtdepth.layers.resampling import enlarged, resized, to_network_size


def image_spec(card: ModelCard) -> tf.TensorSpec:
    shape = [1, *card.input_size[::-1], 3] if card.input_size else [None, None, None, 3]
    return tf.TensorSpec(shape, tf.uint8, "image")


def serving_function(network: keras.Model, card: ModelCard, form: Form) -> Any:
    """From "image", uint8 RGB [N, H, W, 3], to each output's results, [N, H, W].

    Depth is 0 under the training camera's mask, for a size that is not known to be that camera's,
    and for a frame unlike the training data. For unrectified frames, the results are those of the
    rectified frame. With `card.input_size`, all arithmetic on sizes is done before any conversion.
    """

    def serve(image: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels, size = tf.cast(image, tf.float32), tf.shape(image)[1:3]
        fits_raw = None
        if card.unrectified and card.camera and card.camera.raw:
            fits_raw = _fits(size, card.camera.raw.size, card.same_camera)
            pixels, size = _rectify(pixels, card.camera), tf.constant(card.camera.size[::-1])
        if card.uncut_size:
            rows = card.kept_rows(*card.input_size) if card.input_size else _kept_rows(size, card)
            below, size = size[0] - rows, tf.stack([rows, size[1]])
            pixels = pixels[:, :rows]
        with using(form):
            small = to_network_size(pixels, card.recipe.height, card.recipe.width)
            maps = run_network(network, card.recipe, small)
        scale = _depth_scale(card, size, fits_raw) if card.cameras else None
        width = tf.cast(size[1], tf.float32)
        if None not in pixels.shape[1:3]:
            size = tuple(pixels.shape[1:3])
        if "uncertainty" in maps:
            scale *= _is_given(maps["uncertainty"])
        if card.mask is not None and scale is not None:
            mask = enlarged(tf.constant(card.mask[None, ..., None], tf.float32), size, False)
            scale *= tf.squeeze(mask, 3)
        results = {}
        for output in outputs_of(card.recipe):
            values = tf.squeeze(enlarged(maps[output.name], size, output.is_smooth), 3)
            for name, result in output.results(values, width, scale).items():
                if card.uncut_size:
                    margins = [[0, 0], [0, below], [0, 0]]
                    result = tf.pad(result - output.no_value, margins) + output.no_value
                results[name] = tf.cast(result, output.dtype)  # TensorRT takes uint8 only here
        return results

    return tf.function(serve, input_signature=[image_spec(card)], autograph=False)


def _is_given(uncertainty: tf.Tensor) -> tf.Tensor:
    """[N, 1, 1]: 0 for a withheld frame, which has one value everywhere, and else 1."""
    return tf.cast(tf.squeeze(uncertainty[:, :1, :1], 3) < WITHHELD_OVER, tf.float32)


def _kept_rows(size: tf.Tensor, card: ModelCard) -> tf.Tensor:
    """`ModelCard.kept_rows` in a graph. Input at the network's own size is taken as it is, since
    `Model` has already cut and resized that."""
    assert card.uncut_size
    is_resized = _has_size(size, (card.recipe.width, card.recipe.height))
    is_uncut = tf.logical_and(_has_aspect(size, card.uncut_size), tf.logical_not(is_resized))
    top = size[0] * round(100 * card.top_share) // 100
    return tf.where(is_uncut, top, size[0])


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
    return scale


def _rectify(pixels: tf.Tensor, camera: Camera) -> tf.Tensor:
    """OpenCV's bilinear remap, from raw frames at any scale."""
    assert camera.raw
    width, height = camera.raw.size
    flat = tf.reshape(resized(pixels, (height, width)), [-1, height * width, 3])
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
