"""A network's weights, each with a stable name and the layer that it belongs to."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import keras
import numpy as np

from mtdepth.layers.transformer import Block
from mtdepth.models.heads import Head


class Weight(NamedTuple):
    name: str  # "layer/weight", "encoder/layer/weight" or "layer/inner layer/weight"
    variable: keras.Variable
    layer: keras.Layer
    in_encoder: bool

    @property
    def is_kernel(self) -> bool:
        """Keras's name for the matrix of a dense or convolutional layer."""
        return self.variable.name == "kernel"

    @property
    def is_hidden_in_decoder(self) -> bool:
        return self.is_kernel and not self.in_encoder and not isinstance(self.layer, Head)

    @property
    def is_statistic(self) -> bool:
        """Whether a training step changes it, but not by a gradient, as batch norm's mean."""
        return self.layer.trainable and not self.variable.trainable


def weights_of(model: keras.Model) -> list[Weight]:
    """Every weight once, also those of layers inside layers."""
    encoders = [layer for layer in model.layers if layer.name == "encoder"]
    in_encoder = {id(variable) for encoder in encoders for variable in encoder.weights}
    found: dict[int, Weight] = {}
    for name, variable, layer in _walk(model):
        found.setdefault(id(variable), Weight(name, variable, layer, id(variable) in in_encoder))
    return list(found.values())


def named_weights(model: keras.Model) -> dict[str, keras.Variable]:
    return {weight.name: weight.variable for weight in weights_of(model)}


def load_matching(model: keras.Model, values: Mapping[str, np.ndarray]) -> list[str]:
    """Fill the weights that `values` has in the same shape. Returns the names of the others."""
    missing = []
    for name, variable in named_weights(model).items():
        if name in values and values[name].shape == tuple(variable.shape):
            variable.assign(values[name])
        else:
            missing.append(name)
    return missing


def _walk(model: keras.Model) -> Iterator[tuple[str, keras.Variable, keras.Layer]]:
    layers = [layer for layer in model.layers if layer.weights]
    for name, layer in zip(_distinct(list(map(_stable_name, layers))), layers, strict=True):
        if isinstance(layer, Block):  # its layers have their full names
            yield from _walk(layer.body)
            continue
        if isinstance(layer, keras.Model):
            for inner_name, variable, inner_layer in _walk(layer):
                yield f"{name}/{inner_name}", variable, inner_layer
        paths = _distinct([_path_in(layer, variable) for variable in layer.weights])
        for path, variable in zip(paths, layer.weights, strict=True):
            yield f"{name}/{path}", variable, layer


def _stable_name(layer: keras.Layer) -> str:
    """Keras numbers unnamed layers through the whole process, so that number is dropped."""
    bare = _without_number(layer.name)
    is_automatic = bare.replace("_", "") == type(layer).__name__.replace("_", "").lower()
    return bare if is_automatic else layer.name


def _path_in(layer: keras.Layer, variable: keras.Variable) -> str:
    inner = f"/{variable.path}".partition(f"/{layer.name}/")[2] or variable.name
    return "/".join(map(_without_number, inner.split("/")))


def _without_number(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _distinct(names: list[str]) -> list[str]:
    """A name's second use gets "#2", and so on."""
    uses: collections.Counter[str] = collections.Counter()
    result = []
    for name in names:
        uses[name] += 1
        result.append(name if uses[name] == 1 else f"{name}#{uses[name]}")
    return result
