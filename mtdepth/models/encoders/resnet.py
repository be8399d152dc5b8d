"""ResNet-18 and ResNet-50, laid out and named as torchvision's, to take their weights."""

from __future__ import annotations

from collections.abc import Mapping

import keras
import numpy as np
from keras import KerasTensor, layers

from mtdepth.images import IMAGENET_DEVIATION, IMAGENET_MEAN
from mtdepth.layers.convolution import Conv
from mtdepth.layers.normalization import BatchNorm
from mtdepth.recipes import Recipe

UNITS = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}
_TORCH_NAMES = {
    "kernel": "weight",
    "gamma": "weight",
    "beta": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}


def standardise(image: KerasTensor) -> KerasTensor:
    """RGB in [0, 1] to the statistics of ImageNet, on which every pretrained encoder learned."""
    _, height, width, _ = image.shape
    # Row by row: runtimes do not vectorise over three channels.
    mean, deviation = np.tile([IMAGENET_MEAN, IMAGENET_DEVIATION], width)
    rows = layers.Reshape((height, 3 * width))(image)
    rows = layers.Rescaling((1 / deviation).tolist(), (-mean / deviation).tolist())(rows)
    return layers.Reshape((height, width, 3))(rows)


def encode(image: KerasTensor, recipe: Recipe) -> list[KerasTensor]:
    """Feature maps at strides 2, 4, 8, 16 and 32."""
    stem = keras.ops.relu(_conv(standardise(image), recipe.scaled(64), 7, 2, "conv1", "bn1"))
    pyramid = [stem]
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(stem))
    for stage, units in enumerate(UNITS[recipe.encoder]):
        channels = recipe.scaled(64 << stage)
        for unit in range(units):
            stride = 2 if stage and not unit else 1
            basic = [(channels, 3, stride), (channels, 3, 1)]
            bottleneck = [(channels, 1, 1), (channels, 3, stride), (4 * channels, 1, 1)]
            shapes = basic if recipe.encoder == "resnet18" else bottleneck
            x = _unit(x, shapes, stride, f"layer{stage + 1}.{unit}")
        pyramid.append(x)
    return pyramid


def _unit(
    x: KerasTensor, shapes: list[tuple[int, int, int]], stride: int, name: str
) -> KerasTensor:
    body = x
    for i, shape in enumerate(shapes, 1):
        body = _conv(body, *shape, f"{name}.conv{i}", f"{name}.bn{i}")
        body = keras.ops.relu(body) if i < len(shapes) else body
    if stride > 1 or x.shape[3] != body.shape[3]:
        x = _conv(x, body.shape[3], 1, stride, f"{name}.downsample.0", f"{name}.downsample.1")
    return keras.ops.relu(body + x)


def _conv(
    x: KerasTensor, filters: int, size: int, stride: int, name: str, norm: str
) -> KerasTensor:
    return BatchNorm(name=norm)(Conv(filters, size, stride, bias=None, name=name)(x))


def pretrained_value(tensors: Mapping[str, np.ndarray], layer: str, weight: str) -> np.ndarray:
    """One weight of one layer, from a PyTorch state dictionary."""
    value = tensors[f"{layer}.{_TORCH_NAMES[weight]}"]
    return value.transpose(2, 3, 1, 0) if value.ndim == 4 else value
