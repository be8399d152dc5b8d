"""New scenes from old ones, so that a network cannot learn a few by heart.

A zoom about the horizon brings everything nearer, and leaves the ground at the same depth in every
row. So parts of other zoomed frames, the *donors*, fit in: a strip, and things that are cut out by
their labels. A hand-held camera has no steady horizon, so its frames are only zoomed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from mtdepth.core.classes import IGNORE
from mtdepth.data.frames import DEPTHS, DONORS, FRAMES
from mtdepth.recipes import Recipe

DRAWS_PER_CHANGE = 4
DRAWS = DRAWS_PER_CHANGE * (2 + len(DONORS))  # the zoom, the strip, and each donor's things
LARGEST_ZOOM = 1.6
STRIP_WIDTHS = 0.15, 0.5  # of the frame's
PASTED_ZOOMS = 0.7, 2.0
LARGEST_SHIFT = 0.3  # of pasted things, as a share of the width

Maps = Mapping[str, tf.Tensor]  # [B, H, W, C], by their names in the losses' batch


class Scene(NamedTuple):
    maps: Maps  # "left" and "hints" at least
    horizon: tf.Tensor  # [B, 1]: its row, or NaN without a steady ground


def rearranged(
    own: Scene, donors: Sequence[Scene], hand_held: tf.Tensor, draws: tf.Tensor, recipe: Recipe
) -> Maps:
    """`own`'s maps, changed. A sample with no horizon that is not `hand_held` stays as it is."""
    zoom_draws, strip_draws, *paste_draws = tf.split(draws, DRAWS // DRAWS_PER_CHANGE, 1)
    is_level = tf.math.is_finite(own.horizon)
    height = own.maps["left"].shape[1]

    chance, size, place, row = tf.split(zoom_draws, DRAWS_PER_CHANGE, 1)
    is_zoomed = (is_level | hand_held) & (chance < recipe.zoom_share)
    zoom = tf.where(is_zoomed, LARGEST_ZOOM**size, 1.0)
    horizon = tf.where(is_level, own.horizon, row * (height - 1))
    maps = _zoomed(Scene(own.maps, horizon), zoom, place, horizon)

    chance, size, place, start = tf.split(strip_draws, DRAWS_PER_CHANGE, 1)
    in_strip = _strip(size, start, maps["left"].shape[2])
    in_strip &= (is_level & (chance < recipe.strip_share))[..., None, None]
    maps = _mixed(in_strip, _zoomed(donors[0], zoom, place, horizon), maps)

    for number, (donor, own_draws) in enumerate(zip(donors, paste_draws, strict=True)):
        if "cutouts" not in donor.maps:
            continue
        chance, size, place, shift = tf.split(own_draws, DRAWS_PER_CHANGE, 1)
        zoom = PASTED_ZOOMS[0] * (PASTED_ZOOMS[1] / PASTED_ZOOMS[0]) ** size
        # The first donor gave the strip, so it now shows its other side.
        things = _zoomed(donor, zoom, place, horizon, LARGEST_SHIFT * (2 * shift - 1), number == 0)
        is_nearer = _without_gaps(things["hints"]) > _without_gaps(maps["hints"])
        is_chosen = (is_level & (chance < recipe.paste_share))[..., None, None]
        maps = _mixed(things["cutouts"] & is_nearer & is_chosen, things, maps)
    return maps


def _strip(size: tf.Tensor, start: tf.Tensor, width: int) -> tf.Tensor:
    share = STRIP_WIDTHS[0] + size * (STRIP_WIDTHS[1] - STRIP_WIDTHS[0])
    across = tf.range(width, dtype=tf.float32) / width - start * (1 - share)
    return ((across >= 0) & (across < share))[:, None, :, None]


def _zoomed(
    scene: Scene,
    zoom: tf.Tensor,
    place: tf.Tensor,
    new_horizon: tf.Tensor,
    shift: tf.Tensor | float = 0.0,
    mirrored: bool = False,
) -> Maps:
    """`place`, from 0 to 1, moves the view from the left of the scene to its right. `shift` moves
    it further, by a share of the width."""
    _, height, width, _ = scene.maps["left"].shape
    horizon = tf.where(tf.math.is_finite(scene.horizon), scene.horizon, new_horizon)
    rows = horizon + (tf.range(height, dtype=tf.float32) - new_horizon) / zoom
    columns = (tf.range(width, dtype=tf.float32) + shift * width) / zoom
    columns += place * (width - 1) * (1 - 1 / zoom)
    if mirrored:
        columns = width - 1 - columns
    inside = (
        _is_within(rows, height)[:, :, None, None] & _is_within(columns, width)[:, None, :, None]
    )
    zoomed = {}
    for name, values in scene.maps.items():
        if name in FRAMES:
            zoomed[name] = _blended(_blended(values, rows, 1), columns, 2)
            continue
        nearest = _picked(_picked(values, tf.round(rows), 1), tf.round(columns), 2)
        nothing = tf.cast(IGNORE if name == "labels" else 0, values.dtype)
        zoomed[name] = tf.where(inside, nearest, nothing)
        if name in DEPTHS:
            zoomed[name] *= zoom[..., None, None]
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


def _mixed(where: tf.Tensor, donated: Maps, own: Maps) -> Maps:
    """The right view takes nothing from a donor, so there it is no longer "paired"."""
    donated = {**donated, "paired": 0.0}
    return {
        name: tf.where(where, donated[name], values) if name in donated else values
        for name, values in own.items()
    }


def _without_gaps(hints: tf.Tensor) -> tf.Tensor:
    """A pixel with no hint takes the nearest depth that lies around it."""
    around = tf.nn.max_pool2d(tf.nn.max_pool2d(hints, (1, 9), 1, "SAME"), (9, 1), 1, "SAME")
    return tf.where(hints > 0, hints, around)
