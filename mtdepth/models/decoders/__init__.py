"""The table of decoders: from an encoder's feature maps, a recipe and the number of classes, to
the network's outputs by name."""

import functools
from collections.abc import Callable

from keras import KerasTensor

from mtdepth.models import paper
from mtdepth.models.decoders import light

DECODERS: dict[str, Callable[..., dict[str, KerasTensor]]] = {
    "paper": paper.decode,
    "light": light.decode,
    "slim": functools.partial(light.decode, slim=True),
}
