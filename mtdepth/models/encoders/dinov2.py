"""DINOv2, with layers named as in its Hugging Face checkpoints, and its feature pyramid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import keras
import numpy as np
from keras import KerasTensor, layers

from mtdepth.layers.convolution import Conv
from mtdepth.layers.resampling import Resize
from mtdepth.layers.transformer import HEAD_CHANNELS, Attend, Block, Gelu, LayerNorm, Linear, Tokens
from mtdepth.models.decoders.light import conv_norm
from mtdepth.models.encoders.resnet import standardise
from mtdepth.recipes import Recipe

SIZES = {"dinov2_small": (384, 12), "dinov2_base": (768, 12), "dinov2_large": (1024, 24)}
_EMBEDDINGS = {
    "kernel": "patch_embeddings.projection.weight",
    "bias": "patch_embeddings.projection.bias",
    "summary": "cls_token",
    "positions": "position_embeddings",
}


def encode(image: KerasTensor, recipe: Recipe) -> list[KerasTensor]:
    """The normalised patch tokens after each quarter of the blocks, as [B, rows, columns, C]."""
    channels, blocks = SIZES[recipe.encoder]
    channels = max(1, recipe.scaled(channels) // HEAD_CHANNELS) * HEAD_CHANNELS
    rows, columns = (max(1, round(size / recipe.token_px)) for size in image.shape[1:3])
    tokens = Tokens((rows, columns), channels, trainable=False, name="embeddings")
    x, norm, taps = tokens(standardise(image)), LayerNorm(name="layernorm"), []
    for block in range(blocks):
        x = _block(x, f"encoder.layer.{block}", block >= recipe.frozen_blocks)
        if (block + 1) % (blocks // 4) == 0:
            taps.append(layers.Reshape((rows, columns, channels))(norm(x)[:, 1:]))
    return taps


def _block(tokens: KerasTensor, name: str, trainable: bool) -> KerasTensor:
    def linear(x: KerasTensor, units: int, part: str, scaled: bool = False) -> KerasTensor:
        return Linear(units, scaled, name=f"{name}.{part}", trainable=trainable)(x)

    def norm(x: KerasTensor, part: str) -> KerasTensor:
        return LayerNorm(name=f"{name}.{part}", trainable=trainable)(x)

    channels = tokens.shape[2]
    x = start = keras.Input(tokens.shape[1:], dtype=tokens.dtype)
    y = norm(x, "norm1")
    parts = [linear(y, channels, f"attention.attention.{p}") for p in ("query", "key", "value")]
    x = x + linear(Attend()(parts), channels, "attention.output.dense", scaled=True)
    y = linear(norm(x, "norm2"), 4 * channels, "mlp.fc1")
    x = x + linear(Gelu()(y), channels, "mlp.fc2", scaled=True)
    return Block(keras.Model(start, x), name=name, trainable=trainable)(tokens)


def to_pyramid(
    image: KerasTensor, taps: Sequence[KerasTensor], recipe: Recipe
) -> list[KerasTensor]:
    """Feature maps at strides 2 to 32. A small convolutional stem gives what patches are too
    coarse for."""
    detail = [conv_norm(standardise(image), recipe.scaled(24), "detail0", 2)]
    detail.append(conv_norm(detail[0], recipe.scaled(48), "detail1", 2))
    tokens = layers.Concatenate()(list(taps))
    maps = []
    for level, channels in (2, 64), (3, 96), (4, 128):
        x = Conv(recipe.scaled(channels), 1, name=f"readout{level}")(tokens)
        size = recipe.height >> (level + 1), recipe.width >> (level + 1)
        maps.append(keras.ops.relu(Resize(*size)(x)))
    return detail + maps


def pretrained_value(tensors: Mapping[str, np.ndarray], layer: str, weight: str) -> np.ndarray:
    """One weight of one layer, from a PyTorch state dictionary."""
    if layer == "embeddings":
        value = tensors[f"embeddings.{_EMBEDDINGS[weight]}"]
        return value.transpose(2, 3, 1, 0) if weight == "kernel" else value
    if weight == "scale":
        block = ".".join(layer.split(".")[:3])
        return tensors[f"{block}.layer_scale{2 if 'mlp' in layer else 1}.lambda1"]
    return tensors[f"{layer}.{'weight' if weight in ('kernel', 'gamma') else 'bias'}"].T
