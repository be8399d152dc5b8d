"""The terms that a recipe asks for, and their weighted sum."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping

import tensorflow as tf

from mtdepth.layers.warp import warp
from mtdepth.losses import semantic, stereo
from mtdepth.recipes import Recipe

Tensors = Mapping[str, tf.Tensor]


def loss_terms(
    outputs: Tensors, targets: Tensors, recipe: Recipe, sky: int | None = None
) -> dict[str, tf.Tensor]:
    """Each term before its weight, as a scalar. Term "x" has the weight `recipe.x_weight`.

    `outputs` are the network's. `targets` has "left" and, as the recipe needs them, "right",
    "labels" and "hints"; "left_mask" and "right_mask", if any, are 0 at pixels that count nowhere.
    `sky` is the index of the class at infinity. Every term is a mean over
    images, so it does not depend on how a batch is split between devices.
    """
    terms: dict[str, tf.Tensor] = {}
    labels = targets.get("labels")
    if recipe.semantic:
        errors = semantic.cross_entropy(outputs["logits"], labels, recipe.class_balance)
        terms["semantic"] = tf.reduce_mean(tf.reduce_sum(errors, [1, 2, 3]))
    if not recipe.depth:
        return terms
    terms |= _stereo_terms(outputs, targets, recipe)
    disparity = outputs["disparity_0"][..., :1]
    hints = targets.get("hints", 0.0)
    if recipe.semantic and recipe.cross_task != "none":
        paper = recipe.cross_task == "paper"
        term = semantic.multi_task if paper else semantic.cross_domain_discontinuity
        terms["cross_task"] = _sum_of_means(term(disparity, labels))
    if recipe.semantic and recipe.sky_weight and sky is not None:
        is_sky = tf.cast(labels == sky, tf.float32)
        terms["sky"] = tf.reduce_mean(disparity * is_sky) / recipe.start_disparity
        hints *= 1 - is_sky
    if recipe.hint_weight:
        errors = tf.reduce_sum(stereo.hint_error(disparity, hints), [1, 2, 3])
        counts = tf.reduce_sum(tf.cast(hints > 0, tf.float32), [1, 2, 3])
        terms["hint"] = tf.reduce_mean(errors / tf.maximum(counts, 1.0))
    return terms


def total_loss(terms: Tensors, recipe: Recipe, cross_task_on: tf.Tensor | float) -> tf.Tensor:
    weights = {name: getattr(recipe, f"{name}_weight") for name in terms}
    if "cross_task" in weights:
        weights["cross_task"] *= cross_task_on
    return tf.add_n([weights[name] * term for name, term in terms.items()])


def _stereo_terms(outputs: Tensors, targets: Tensors, recipe: Recipe) -> Tensors:
    """Eq. 2: each term summed over the scales and views that the network predicts."""
    terms: dict[str, tf.Tensor] = collections.defaultdict(float)
    images = [targets["left"], targets["right"]]
    masks = [targets[name] for name in ("left_mask", "right_mask") if name in targets]
    for scale in range(sum(name.startswith("disparity_") for name in outputs)):
        if scale:
            images = [tf.nn.avg_pool2d(image, 2, 2, "VALID") for image in images]
            masks = [-tf.nn.max_pool2d(-mask, 2, 2, "VALID") for mask in masks]
        both = outputs[f"disparity_{scale}"]
        disparities = tf.split(both, both.shape[3], 3)
        for view, (disparity, sign) in enumerate(zip(disparities, (-1.0, 1.0), strict=False)):
            image, other = images[view], images[1 - view]
            shown = shown_in_both = None
            if masks:
                shown = masks[view]
                shown_in_both = shown * stereo.lands_on(masks[1 - view], sign * disparity)
            if recipe.image_weight:
                estimate = warp(other, sign * disparity)
                terms["image"] += _sum_of_means(stereo.image_error(estimate, image), shown_in_both)
            if recipe.smoothness_weight:
                maps = stereo.smoothness(disparity, image)
                terms["smoothness"] += _sum_of_means(maps, shown) / 2**scale
            if recipe.left_right_weight and len(disparities) == 2:
                error = stereo.left_right_error(disparity, disparities[1 - view], sign)
                terms["left_right"] += _sum_of_means([error], shown_in_both)
    return terms


def _sum_of_means(maps: Iterable[tf.Tensor], mask: tf.Tensor | None = None) -> tf.Tensor:
    if mask is not None:
        maps = [stereo.masked(values, mask) for values in maps]
    return tf.add_n([tf.reduce_mean(values) for values in maps])
