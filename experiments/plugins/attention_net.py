"""A worked plugin: a small encoder with self-attention, and a loss. See docs/extending.md."""

from collections.abc import Mapping

import tensorflow as tf
from keras import KerasTensor, layers

import mtdepth
from mtdepth.recipes import Recipe


@mtdepth.register_encoder("attention_net")
def encode(image: KerasTensor, recipe: Recipe) -> list[KerasTensor]:
    """Five convolutions that each halve the size. In the last map, each place then looks at all."""
    maps, x = [], image
    for channels in 16, 32, 64, 96, 128:
        x = layers.Conv2D(recipe.scaled(channels), 3, strides=2, padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
        maps.append(x)
    _, height, width, channels = x.shape
    tokens = layers.Reshape((height * width, channels))(x)
    attended = layers.MultiHeadAttention(4, recipe.scaled(32), dropout=0.1)(tokens, tokens)
    maps[-1] = x + layers.Reshape((height, width, channels))(attended)
    return maps


@mtdepth.register_loss("upright")
def upright(
    outputs: Mapping[str, tf.Tensor], batch: Mapping[str, tf.Tensor], recipe: Recipe
) -> tf.Tensor:
    """Things stand on the ground, so within one class a pixel is no nearer than the one below."""
    disparity, labels = outputs["disparity_0"][..., :1], batch["labels"]
    overhang = tf.nn.relu(disparity[:, :-1] - disparity[:, 1:]) / recipe.start_disparity
    return tf.where(labels[:, :-1] == labels[:, 1:], overhang, 0.0)
