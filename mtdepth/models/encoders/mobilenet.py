"""MobileNetV4-Conv-S (Qin et al., 2024), with layers named as timm's, to take its weights.

It ends at the last block: the expansion to 960 channels serves only the classifier.
"""

from __future__ import annotations

from typing import NamedTuple

import keras
from keras import KerasTensor

from mtdepth.layers.convolution import Conv, DepthwiseConv
from mtdepth.layers.normalization import BatchNorm
from mtdepth.models.encoders.resnet import standardise
from mtdepth.recipes import Recipe


class Block(NamedTuple):
    """An inverted bottleneck: widen, then narrow, with optional depthwise convolutions."""

    start_size: int | None  # of the depthwise kernel before widening
    middle_size: int | None  # of the one after it, which takes the block's stride
    wide_channels: int


# Strides 4 and 8: the channels of a 3x3 convolution, then those of a 1x1.
PLAIN_STAGES = (32, 32), (96, 64)
# Strides 16 and 32: the stage's channels, and its blocks.
BOTTLENECK_STAGES = (
    (96, [Block(5, 5, 192), *[Block(None, 3, 192)] * 4, Block(3, None, 384)]),
    (
        128,
        [
            Block(3, 3, 576),
            Block(5, 5, 512),
            Block(None, 5, 512),
            Block(None, 5, 384),
            Block(None, 3, 512),
            Block(None, 3, 512),
        ],
    ),
)


def encode(image: KerasTensor, recipe: Recipe) -> list[KerasTensor]:
    """Feature maps at strides 2, 4, 8, 16 and 32."""
    x = Conv(recipe.scaled(32), 3, 2, bias=None, name="conv_stem")(standardise(image))
    x = keras.ops.relu(BatchNorm(name="bn1")(x))
    pyramid = [x]
    for stage, (first, second) in enumerate(PLAIN_STAGES):
        x = _plain(x, recipe.scaled(first), 3, 2, f"blocks.{stage}.0")
        x = _plain(x, recipe.scaled(second), 1, 1, f"blocks.{stage}.1")
        pyramid.append(x)
    for stage, (channels, blocks) in enumerate(BOTTLENECK_STAGES, len(PLAIN_STAGES)):
        for number, block in enumerate(blocks):
            stride = 2 if number == 0 else 1
            x = _bottleneck(x, block, channels, stride, recipe, f"blocks.{stage}.{number}")
        pyramid.append(x)
    return pyramid


def _plain(x: KerasTensor, channels: int, size: int, stride: int, name: str) -> KerasTensor:
    x = Conv(channels, size, stride, bias=None, name=f"{name}.conv")(x)
    return keras.ops.relu(BatchNorm(name=f"{name}.bn1")(x))


def _bottleneck(
    x: KerasTensor, block: Block, channels: int, stride: int, recipe: Recipe, name: str
) -> KerasTensor:
    body = x
    if block.start_size:
        body = _depthwise(body, block.start_size, 1, f"{name}.dw_start")
    body = keras.ops.relu(_pointwise(body, recipe.scaled(block.wide_channels), f"{name}.pw_exp"))
    if block.middle_size:
        body = keras.ops.relu(_depthwise(body, block.middle_size, stride, f"{name}.dw_mid"))
    body = _pointwise(body, recipe.scaled(channels), f"{name}.pw_proj")
    return body + x if stride == 1 else body


def _depthwise(x: KerasTensor, size: int, stride: int, name: str) -> KerasTensor:
    return BatchNorm(name=f"{name}.bn")(DepthwiseConv(size, stride, name=f"{name}.conv")(x))


def _pointwise(x: KerasTensor, channels: int, name: str) -> KerasTensor:
    return BatchNorm(name=f"{name}.bn")(Conv(channels, 1, bias=None, name=f"{name}.conv")(x))
