"""The decoders of `fast` and `best`, and of `tiny`: one top-down path that both tasks read."""

from __future__ import annotations

from collections.abc import Sequence

import keras
from keras import KerasTensor

from mtdepth.layers.convolution import Conv
from mtdepth.layers.heads import RowEmbedding
from mtdepth.layers.normalization import BatchNorm
from mtdepth.layers.resampling import Upsample
from mtdepth.models.heads import Classifier, Head, disparity_head
from mtdepth.recipes import Recipe

CHANNELS = 32, 48, 96, 128, 192  # at strides 2 to 32
SLIM_CHANNELS = 24, 24, 48, 64, 96
UNCERTAINTY_CHANNELS = 16
FIRST_ERROR_LOGIT = -1.5  # an error of 18%


def conv_norm(x: KerasTensor, channels: int, name: str, stride: int = 1) -> KerasTensor:
    x = Conv(channels, 3, stride, bias=None, name=name)(x)
    return keras.ops.relu(BatchNorm(name=f"{name}_norm")(x))


def decode(
    pyramid: Sequence[KerasTensor], recipe: Recipe, classes: int, slim: bool = False
) -> dict[str, KerasTensor]:
    """The input view's disparity at full size, its expected error at a quarter of that, and
    logits at half size, or `slim` at a quarter."""
    channels = [max(8, recipe.scaled(count)) for count in (SLIM_CHANNELS if slim else CHANNELS)]
    finest, x = 1 if slim else 0, None
    merged = {}
    for level in reversed(range(finest, len(channels))):
        lateral = Conv(channels[level], 1, name=f"lateral{level}")(pyramid[level])
        if slim:  # a MobileNet's deep maps are ten times as large as its first ones
            lateral = BatchNorm(name=f"lateral{level}_norm")(lateral)
        x = lateral if x is None else lateral + Upsample()(x)
        if level > 1:
            x = RowEmbedding(name=f"rows{level}")(x)
        # Each level narrows to the next one's channels before it is upsampled.
        x = merged[level] = conv_norm(x, channels[max(0, level - 1)], f"merge{level}")
    outputs = {}
    if recipe.depth:
        disparity = disparity_head(x, recipe, 1, "disparity")
        for _ in range(finest + 1):
            disparity = Upsample(dtype="float32")(disparity)
        outputs["disparity_0"] = disparity
    if recipe.semantic:
        outputs["logits"] = Classifier(classes, 1, name="classifier")(x)
    if recipe.has_uncertainty:
        outputs["uncertainty"] = _expected_error(merged[1], recipe)
    return outputs


def _expected_error(x: KerasTensor, recipe: Recipe) -> KerasTensor:
    """It only reads the features, so that learning it changes neither depth nor labels."""
    channels = max(8, recipe.scaled(UNCERTAINTY_CHANNELS))
    x = conv_norm(keras.ops.stop_gradient(x), channels, "doubt0")
    x = conv_norm(RowEmbedding(name="doubt_rows")(x), channels, "doubt1")
    logits = Head(1, bias=FIRST_ERROR_LOGIT, dtype="float32", name="doubt_head")(x)
    return keras.ops.sigmoid(logits)
