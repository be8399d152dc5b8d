"""Filling an encoder with published weights, from the Hugging Face hub or a local file."""

from __future__ import annotations

from pathlib import Path

import keras
import safetensors.numpy

from mtdepth.errors import UserError, first_few
from mtdepth.io.hub import fetch
from mtdepth.models.encoders import find_encoder
from mtdepth.models.weights import load_matching, named_weights
from mtdepth.recipes import Recipe

RANDOM = "random"


def find_weights(recipe: Recipe, choice: str | None) -> Path | None:
    """The safetensors file that `--encoder_weights` means, or None for a random start."""
    published = find_encoder(recipe.encoder).pretrained
    if choice == RANDOM or (choice is None and published is None):
        return None
    if published is None or recipe.channels != 1:
        raise UserError(
            f"No pretrained weights fit --encoder={recipe.encoder} with --channels="
            f"{recipe.channels:g}. Pass --encoder_weights={RANDOM} to train it from scratch."
        )
    if choice is None:
        fix = "pass it as --encoder_weights=FILE"
        return fetch(published.hub_name, "model.safetensors", fix)
    path = Path(choice).expanduser()
    if not path.is_file():
        raise UserError(f"--encoder_weights: {path} is not a file. Give a .safetensors file.")
    return path


def fill_encoder(network: keras.Model, recipe: Recipe, path: Path) -> None:
    """Load every weight of the encoder from `path`, or refuse."""
    encoder, published = network.get_layer("encoder"), find_encoder(recipe.encoder).pretrained
    assert published
    try:
        tensors = safetensors.numpy.load_file(path)
        values = {
            name: published.value(tensors, *name.split("/")) for name in named_weights(encoder)
        }
        if missing := load_matching(encoder, values):
            raise ValueError(f"other shapes for {first_few(missing)}")
    except (KeyError, ValueError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{path} does not hold {recipe.encoder}'s weights ({type(error).__name__}: {error}). "
            f"Use model.safetensors of {published.hub_name}."
        ) from error
