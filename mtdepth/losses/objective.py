"""The table of loss terms, and their weighted sum.

A term is a function of the network's `outputs`, the `batch` and the recipe. It is a mean over
images, so it does not depend on how a batch is split between devices. The batch holds the frames
that `data.augment` gives, and the maps of `class_maps`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from mtdepth import plugins
from mtdepth.core.classes import IGNORE, PEOPLE, THIN, VEHICLES, ClassTable
from mtdepth.data.augment import Tensors
from mtdepth.errors import UserError
from mtdepth.layers.warp import DisparityWarp
from mtdepth.losses import hints, semantic, stereo
from mtdepth.recipes import Recipe

VEHICLE_EMPHASIS = 1 / 3  # they are larger than people and poles

Term = Callable[[Tensors, Tensors, Recipe], tf.Tensor | None]  # None where it does not apply


def loss_terms(outputs: Tensors, batch: Tensors, recipe: Recipe) -> dict[str, tf.Tensor]:
    """Each term that the recipe asks for, before its weight, as a scalar."""
    terms = {name: term(outputs, batch, recipe) for name, term in TERMS.items()}
    terms |= {name: _extra(name, outputs, batch, recipe) for name, _ in recipe.extra_losses}
    return {name: value for name, value in terms.items() if value is not None}


def class_maps(labels: tf.Tensor, classes: ClassTable) -> dict[str, tf.Tensor]:
    """Like `labels`: "emphasis", from 0 to 1 on things, and "sky" if there is such a class."""
    by_class = np.zeros(IGNORE + 1, np.float32)
    by_class[classes.indices(VEHICLES)] = VEHICLE_EMPHASIS
    by_class[classes.indices(PEOPLE | THIN)] = 1
    maps = {"emphasis": tf.gather(by_class, labels)}
    if classes.sky is not None:
        maps["sky"] = labels == classes.sky
    return maps


def total_loss(terms: Tensors, recipe: Recipe, cross_task_on: tf.Tensor | float) -> tf.Tensor:
    """Eq. 2. Our own term "x" has the weight `recipe.x_weight`."""
    weights = {name: getattr(recipe, f"{name}_weight") for name in TERMS}
    weights["cross_task"] *= cross_task_on
    weights |= dict(recipe.extra_losses)
    return tf.add_n([weights[name] * term for name, term in terms.items()])


def _semantic(outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor | None:
    if not recipe.semantic:
        return None
    errors = semantic.cross_entropy(
        outputs["logits"], batch["labels"], recipe.class_balance, recipe.rare_share
    )
    return tf.reduce_mean(tf.reduce_sum(errors, [1, 2, 3]))


def _image(outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor | None:
    if not (recipe.depth and recipe.image_weight and "right" in batch):
        return None
    warp, total = DisparityWarp(), 0.0
    for view in _views(outputs, batch):
        estimate = warp(view.other_image, view.offset)
        total += _sum_of_means(stereo.image_error(estimate, view.image), view.mask_of_both)
    return total


def _smoothness(outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor | None:
    if not (recipe.depth and recipe.smoothness_weight and "right" in batch):
        return None
    total = 0.0
    for view in _views(outputs, batch):
        total += _sum_of_means(stereo.smoothness(view.disparity, view.image), view.mask) / view.step
    return total


def _left_right(outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor | None:
    if not (recipe.depth and recipe.left_right_weight and "right" in batch):
        return None
    if outputs["disparity_0"].shape[3] == 1:
        return None
    total = 0.0
    for view in _views(outputs, batch):
        error = stereo.left_right_error(view.disparity, view.other_disparity, view.sign)
        total += _sum_of_means([error], view.mask_of_both)
    return total


def _cross_task(outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor | None:
    if not (recipe.depth and recipe.semantic) or recipe.cross_task == "none":
        return None
    forms = {"paper": semantic.multi_task, "ramirez": semantic.cross_domain_discontinuity}
    return _sum_of_means(forms[recipe.cross_task](_input_disparity(outputs), batch["labels"]))


def _sky(outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor | None:
    """The sky's mean disparity, which should be 0, over the scene's typical one."""
    if not (recipe.depth and recipe.sky_weight and "sky" in batch):
        return None
    in_sky = tf.where(batch["sky"], _input_disparity(outputs), 0.0)
    return tf.reduce_mean(in_sky) / recipe.start_disparity


def _hint(outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor | None:
    if not (recipe.depth and recipe.hint_weight):
        return None
    return _against("hints", outputs, batch, recipe, _has_rough_hints(batch))


def _teacher(outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor | None:
    if not (recipe.depth and recipe.teacher_weight and "teacher" in batch):
        return None
    return _against("teacher", outputs, batch, recipe)


def _has_rough_hints(batch: Tensors) -> tf.Tensor | bool:
    """[B, 1, 1, 1]: a lone camera that is held in the hand gives hints whose slopes are noise."""
    if "left.hand_held" not in batch:
        return False
    return batch["left.hand_held"][..., None, None] & (batch.get("baseline_ratio", 0.0) == 0)


def _against(
    name: str, outputs: Tensors, batch: Tensors, recipe: Recipe, is_rough: tf.Tensor | bool = False
) -> tf.Tensor:
    """Each image's mean error where the map `name` has a value, and the error of its slopes.

    A map that `is_rough` has no slopes to learn, and is weighed as abs_rel weighs.
    """
    disparity, wanted = _input_disparity(outputs), batch[name]
    if recipe.sky_weight and "sky" in batch:
        wanted = tf.where(batch["sky"], 0.0, wanted)
    weights, lean = tf.cast(wanted > 0, tf.float32), tf.where(is_rough, 1.0, recipe.hint_lean)
    if "emphasis" in batch:
        weights *= 1 + recipe.thing_weight * batch["emphasis"]
        lean = tf.where(batch["emphasis"] > 0, 1.0, lean)  # a thing that is missed costs in full
    errors = weights * hints.hint_error(disparity, wanted, recipe.hint_tolerance, lean)
    totals = tf.maximum(tf.reduce_sum(weights, [1, 2, 3]), 1.0)
    term = tf.reduce_mean(tf.reduce_sum(errors, [1, 2, 3]) / totals)
    if recipe.slope_weight:
        term += recipe.slope_weight * hints.slope_error(disparity, tf.where(is_rough, 0.0, wanted))
    return term


TERMS: dict[str, Term] = {
    "semantic": _semantic,
    "image": _image,
    "smoothness": _smoothness,
    "left_right": _left_right,
    "cross_task": _cross_task,
    "sky": _sky,
    "hint": _hint,
    "teacher": _teacher,
}


def check_extra_losses(recipe: Recipe) -> None:
    for name, _ in recipe.extra_losses:
        if name in TERMS:
            raise UserError(f"The loss {name!r} is built in. Use --{name}_weight, or rename yours.")
        if name not in plugins.LOSSES:
            raise UserError(
                f"There is no loss {name!r}. Pass the file that registers it as --plugin. "
                f"Registered now: {', '.join(plugins.LOSSES) or 'none'}."
            )


def _extra(name: str, outputs: Tensors, batch: Tensors, recipe: Recipe) -> tf.Tensor:
    """A plugin's term. A map at the image's size counts only where the scene shows."""
    wide = {key: tf.cast(values, tf.float32) for key, values in outputs.items()}
    try:
        values = tf.cast(plugins.LOSSES[name].function(wide, dict(batch), recipe), tf.float32)
    except Exception as error:
        raise plugins.failure(f"The loss {name!r}", error) from error
    mask = batch.get("left.mask")
    if mask is not None and values.shape.rank == 4 and stereo.is_map_of(values, mask):
        values = stereo.masked(values, mask)
    return tf.reduce_mean(values)


class _View(NamedTuple):
    """One predicted view at one scale, beside the pair's other view."""

    step: int  # how many of the input's pixels one of its own spans
    sign: float  # of the way to the other view
    image: tf.Tensor
    disparity: tf.Tensor  # as the sample's own rig sees it
    mask: tf.Tensor | None
    other_image: tf.Tensor
    other_disparity: tf.Tensor | None
    other_mask: tf.Tensor | None

    @property
    def offset(self) -> tf.Tensor:
        return self.sign * self.disparity

    @property
    def mask_of_both(self) -> tf.Tensor | None:
        if self.other_mask is None:
            return self.mask
        lands = stereo.lands_on(self.other_mask, self.offset)
        return lands if self.mask is None else self.mask * lands


def _views(outputs: Tensors, batch: Tensors) -> Iterator[_View]:
    """Every scale and view that the network predicts."""
    images = [batch["left"], batch["right"]]
    masks = [batch.get("left.mask"), batch.get("right.mask")]
    if "paired" in batch:
        masks[0] = batch["paired"] * batch.get("left.mask", 1.0)
    halve = functools.partial(tf.nn.avg_pool2d, ksize=2, strides=2, padding="VALID")
    scales = [name for name in outputs if name.startswith("disparity_")]
    for scale in range(len(scales)):
        if scale:
            images = [halve(image) for image in images]
            masks = [None if mask is None else tf.floor(halve(mask)) for mask in masks]
        both = outputs[f"disparity_{scale}"] * batch.get("baseline_ratio", 1.0)
        left, *others = tf.split(both, both.shape[3], 3)
        right = others[0] if others else None
        yield _View(2**scale, -1.0, images[0], left, masks[0], images[1], right, masks[1])
        if right is not None:
            yield _View(2**scale, 1.0, images[1], right, masks[1], images[0], left, masks[0])


def _input_disparity(outputs: Tensors) -> tf.Tensor:
    return outputs["disparity_0"][..., :1]


def _sum_of_means(maps: Iterable[tf.Tensor], mask: tf.Tensor | None = None) -> tf.Tensor:
    if mask is not None:
        maps = [stereo.masked(values, mask) for values in maps]
    return tf.add_n([tf.reduce_mean(values) for values in maps])
