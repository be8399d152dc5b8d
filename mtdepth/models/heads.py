"""The last layers of a decoder, from features to each task's output."""

from __future__ import annotations

import math

from keras import KerasTensor

from mtdepth.layers.convolution import Conv
from mtdepth.layers.heads import BoundedDisparity
from mtdepth.recipes import Recipe


class Head(Conv):
    """A convolution that gives an output, and not hidden features."""


class DisparityHead(Head):
    """Its weights mean something only at the `max_disparity` that they were trained for."""


class Classifier(Head):
    """Its weights mean something only for the classes that they were trained on."""


def disparity_head(x: KerasTensor, recipe: Recipe, views: int, name: str) -> KerasTensor:
    """float32 disparity, as a fraction of width, that starts near `recipe.start_disparity`."""
    bias = -math.log(recipe.max_disparity / recipe.start_disparity - 1)
    # In bfloat16 the logits would move in steps that are 1.5 to 3% of depth.
    logits = DisparityHead(views, bias=bias, dtype="float32", name=f"{name}_head")(x)
    return BoundedDisparity(recipe.max_disparity, name)(logits)
