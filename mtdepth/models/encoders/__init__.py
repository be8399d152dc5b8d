"""The table of encoders. A plugin's are found here too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from keras import KerasTensor

from mtdepth import plugins
from mtdepth.errors import UserError
from mtdepth.models import paper
from mtdepth.models.encoders import dinov2, mobilenet, resnet
from mtdepth.recipes import Recipe

STRIDES = 2, 4, 8, 16, 32
Maps = Sequence[KerasTensor]


@dataclass(frozen=True)
class Pretrained:
    hub_name: str
    # One weight, by its layer's name and its own, from the published file's tensors.
    value: Callable[[Mapping[str, np.ndarray], str, str], np.ndarray]


@dataclass(frozen=True)
class Encoder:
    encode: Callable[[KerasTensor, Recipe], Maps]
    pretrained: Pretrained | None = None
    # New layers from the image and `encode`'s maps to maps at `STRIDES`, if those are not.
    neck: Callable[[KerasTensor, Maps, Recipe], Maps] | None = None


def _resnet(hub_name: str) -> Encoder:
    return Encoder(resnet.encode, Pretrained(hub_name, resnet.pretrained_value))


def _dinov2(hub_name: str) -> Encoder:
    return Encoder(dinov2.encode, Pretrained(hub_name, dinov2.pretrained_value), dinov2.to_pyramid)


ENCODERS = {
    "paper": Encoder(paper.encode),
    "mobilenetv4_small": Encoder(
        mobilenet.encode,
        Pretrained("timm/mobilenetv4_conv_small.e2400_r224_in1k", resnet.pretrained_value),
    ),
    "resnet18": _resnet("timm/resnet18.tv_in1k"),
    "resnet50": _resnet("timm/resnet50.tv_in1k"),
    "dinov2_small": _dinov2("facebook/dinov2-small"),
    "dinov2_base": _dinov2("facebook/dinov2-base"),
    "dinov2_large": _dinov2("facebook/dinov2-large"),
}


def find_encoder(name: str) -> Encoder:
    if name in plugins.ENCODERS:
        if name in ENCODERS:
            file = plugins.ENCODERS[name].file
            raise UserError(f"{file} registers the encoder {name!r}, which is built in. Rename it.")
        return Encoder(functools.partial(_checked_plugin, name))
    if name not in ENCODERS:
        raise UserError(
            f"There is no encoder {name!r}. Choose from: {', '.join(ENCODERS | plugins.ENCODERS)}; "
            "or pass the file that registers it as --plugin."
        )
    return ENCODERS[name]


def _checked_plugin(name: str, image: KerasTensor, recipe: Recipe) -> Maps:
    try:
        maps = list(plugins.ENCODERS[name].function(image, recipe))
        sizes = [tuple(features.shape[1:-1]) for features in maps]
    except Exception as error:
        raise plugins.failure(f"The encoder {name!r}", error) from error
    wanted = [(recipe.height // stride, recipe.width // stride) for stride in STRIDES]
    if sizes != wanted:
        raise UserError(
            f"The encoder {name!r} gives maps of {sizes}. Return five, [B, height, width, C], at "
            f"strides 2 to 32: {wanted}."
        )
    return maps
