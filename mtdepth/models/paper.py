"""The paper's encoder and decoders (Figure 2, Table 1)."""

from __future__ import annotations

from collections.abc import Sequence

from keras import KerasTensor, layers

from mtdepth.layers.convolution import Conv, Elu, UpConv
from mtdepth.layers.pooling import ChannelAttention, SpatialPyramidPooling
from mtdepth.layers.resampling import Upsample
from mtdepth.models.heads import Classifier, disparity_head
from mtdepth.recipes import Recipe

STAGES = (64, 3), (128, 4), (256, 6), (512, 3)  # channels and units
LEVEL_CHANNELS = {6: 512, 5: 256, 4: 128, 3: 64, 2: 32, 1: 16}


def encode(image: KerasTensor, recipe: Recipe) -> list[KerasTensor]:
    """monodepth's ResNet-50: feature maps at strides 2, 4, 8, 16, 32 and 64."""
    stem = Conv(recipe.scaled(64), 7, 2, elu=True, name="stem")(image)
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(stem))
    pyramid = [stem, x]
    for stage, (channels, units) in enumerate(STAGES, 1):
        for unit in range(1, units + 1):
            stride = 2 if unit == units else 1
            x = _unit(x, recipe.scaled(channels), stride, f"stage{stage}_unit{unit}")
        pyramid.append(x)
    return pyramid


def _unit(x: KerasTensor, channels: int, stride: int, name: str) -> KerasTensor:
    body = Conv(channels, 1, 1, elu=True, name=f"{name}_reduce")(x)
    body = Conv(channels, 3, stride, elu=True, name=f"{name}_conv")(body)
    body = Conv(4 * channels, 1, name=f"{name}_expand")(body)
    return Elu()(body + Conv(4 * channels, 1, stride, name=f"{name}_shortcut")(x))


def decode(pyramid: Sequence[KerasTensor], recipe: Recipe, classes: int) -> dict[str, KerasTensor]:
    """Left and right disparity at four scales, and logits at full size, as the tasks ask."""
    skips = dict(enumerate([[], *([features] for features in pyramid[:5])], 1))
    top = pyramid[5]
    if recipe.spp:
        top = Conv(recipe.scaled(512), 1, 1, elu=True, name="spp_reduce")(top)
        top = SpatialPyramidPooling(name="spp")(top)

    def levels(x: KerasTensor, numbers: Sequence[int], branch: str) -> KerasTensor:
        for number in numbers:
            x = _level(x, skips[number], recipe, number, branch)
        return x

    own = () if recipe.share_decoder else (6, 5)
    shared = levels(top, (6, 5), "shared") if recipe.share_decoder else top
    outputs = {}
    if recipe.depth:
        x = levels(shared, own, "depth")
        coarser: list[KerasTensor] = []
        for number in 4, 3, 2, 1:
            x = _level(x, skips[number] + coarser, recipe, number, "depth")
            disparity = disparity_head(x, recipe, 2, f"disparity{number}")
            outputs[f"disparity_{number - 1}"] = disparity
            coarser = [Upsample(recipe.upsampling)(disparity)]
    if recipe.semantic:
        x = levels(shared, (*own, 4, 3, 2, 1), "semantic")
        outputs["logits"] = Classifier(classes, name="classifier")(x)
    return outputs


def _level(
    x: KerasTensor, skips: list[KerasTensor], recipe: Recipe, number: int, branch: str
) -> KerasTensor:
    channels = recipe.scaled(LEVEL_CHANNELS[number])
    x = UpConv(channels, recipe.upsampling, elu=True, name=f"{branch}_upconv{number}")(x)
    if skips and x.shape[1:3] != skips[0].shape[1:3]:  # a size that 64 does not divide
        x = x[:, : skips[0].shape[1], : skips[0].shape[2]]
    x = layers.Concatenate()([x, *skips]) if skips else x
    x = Conv(channels, elu=True, name=f"{branch}_iconv{number}")(x)
    return ChannelAttention(name=f"{branch}_attention{number}")(x) if recipe.attention else x
