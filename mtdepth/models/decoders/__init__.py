"""The table of decoders: from an encoder's feature maps, a recipe and the number of classes, to
the network's outputs by name."""

from mtdepth.models import paper
from mtdepth.models.decoders import light

DECODERS = {"paper": paper.decode, "light": light.decode}
