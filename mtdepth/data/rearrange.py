"""New scenes from a video's old ones.

A video repeats few scenes, which a network would learn by heart. A zoom about the horizon brings
everything nearer, and leaves the ground at the same depth in every row. So parts of one zoomed
frame, the *donor*, fit into another. A hand-held camera has no steady horizon, so its frames are
only zoomed, about any point.
"""

from __future__ import annotations

from collections.abc import Mapping

import tensorflow as tf

from mtdepth.core.classes import IGNORE
from mtdepth.recipes import Recipe

DRAWS = 12
LARGEST_ZOOM = 1.6
STRIP_WIDTHS = 0.15, 0.5  # of the frame's
PASTED_ZOOMS = 0.7, 2.0

Scene = Mapping[str, tf.Tensor]  # "image", "hints", perhaps "labels" and "mask": [B, H, W, C]
_NOTHING = {"image": 0, "hints": 0, "labels": IGNORE, "mask": 0}


def rearranged(
    own: Scene,
    donor: Scene,
    horizons: tuple[tf.Tensor, tf.Tensor],
    hand_held: tf.Tensor,
    draws: tf.Tensor,
    recipe: Recipe,
    movers: tuple[int, ...],
) -> Scene:
    """`horizons` are the rows, [B, 1], of the two scenes'. NaN and not `hand_held`: no change."""
    is_level = tf.math.is_finite(horizons[0] + horizons[1])
    horizon, donors_horizon = (tf.where(is_level, row, 0.0) for row in horizons)
    zoom_draws, strip_draws, paste_draws = (tf.split(x, 4, 1) for x in tf.split(draws, 3, 1))

    chance, size, place, row = zoom_draws
    zoom = tf.where((is_level | hand_held) & (chance < recipe.zoom_share), LARGEST_ZOOM**size, 1.0)
    horizon = tf.where(hand_held, row * (own["image"].shape[1] - 1), horizon)
    scene = _zoomed(own, zoom, place, horizon, horizon)

    chance, size, place, start = strip_draws
    width = own["image"].shape[2]
    share = STRIP_WIDTHS[0] + size * (STRIP_WIDTHS[1] - STRIP_WIDTHS[0])
    across = (tf.range(width, dtype=tf.float32) / width - start * (1 - share))[:, None, :, None]
    in_strip = (across >= 0) & (across < share[..., None, None])
    in_strip &= (is_level & (chance < recipe.strip_share))[..., None, None]
    scene = _mixed(in_strip, _zoomed(donor, zoom, place, donors_horizon, horizon), scene)

    if movers and "labels" in own:
        chance, size, place, _ = paste_draws
        zoom = PASTED_ZOOMS[0] * (PASTED_ZOOMS[1] / PASTED_ZOOMS[0]) ** size
        things = _zoomed(donor, zoom, place, donors_horizon, horizon, mirrored=True)
        is_pasted = tf.reduce_any(things["labels"] == movers, 3, keepdims=True)
        is_pasted &= _without_gaps(things["hints"]) > _without_gaps(scene["hints"])
        is_pasted &= (is_level & (chance < recipe.paste_share))[..., None, None]
        scene = _mixed(is_pasted, things, scene)
    return scene


def _zoomed(
    scene: Scene,
    zoom: tf.Tensor,
    place: tf.Tensor,
    horizon: tf.Tensor,
    new_horizon: tf.Tensor,
    mirrored: bool = False,
) -> Scene:
    """`place`, from 0 to 1, moves the view from the left of the scene to its right."""
    _, height, width, _ = scene["image"].shape
    rows = horizon + (tf.range(height, dtype=tf.float32) - new_horizon) / zoom
    columns = tf.range(width, dtype=tf.float32) / zoom + place * (width - 1) * (1 - 1 / zoom)
    columns = width - 1 - columns if mirrored else columns
    inside = (
        _is_within(rows, height)[:, :, None, None] & _is_within(columns, width)[:, None, :, None]
    )
    zoomed = {}
    for name, values in scene.items():
        if name == "image":
            zoomed[name] = _blended(_blended(values, rows, 1), columns, 2)
        else:
            nearest = _picked(_picked(values, tf.round(rows), 1), tf.round(columns), 2)
            zoomed[name] = tf.where(inside, nearest, tf.cast(_NOTHING[name], values.dtype))
    zoomed["hints"] *= zoom[..., None, None]
    return zoomed


def _is_within(places: tf.Tensor, size: int) -> tf.Tensor:
    return (places > -1) & (places < size)


def _picked(values: tf.Tensor, places: tf.Tensor, axis: int) -> tf.Tensor:
    indices = tf.clip_by_value(tf.cast(places, tf.int32), 0, values.shape[axis] - 1)
    return tf.gather(values, indices, axis=axis, batch_dims=1)


def _blended(values: tf.Tensor, places: tf.Tensor, axis: int) -> tf.Tensor:
    before = tf.floor(places)
    share = tf.expand_dims(places - before, 3 - axis)[..., None]
    return (1 - share) * _picked(values, before, axis) + share * _picked(values, before + 1, axis)


def _mixed(where: tf.Tensor, first: Scene, second: Scene) -> Scene:
    return {name: tf.where(where, first[name], second[name]) for name in second}


def _without_gaps(hints: tf.Tensor) -> tf.Tensor:
    """A pixel with no hint takes the nearest depth that lies around it."""
    around = tf.nn.max_pool2d(tf.nn.max_pool2d(hints, (1, 9), 1, "SAME"), (9, 1), 1, "SAME")
    return tf.where(hints > 0, hints, around)
