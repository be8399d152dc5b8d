"""The first weights of a new run: another model's, or a pretrained encoder's."""

from __future__ import annotations

import logging

import keras

from mtdepth.core.card import ModelCard
from mtdepth.core.weights import Weights
from mtdepth.errors import UserError
from mtdepth.models import pretrained
from mtdepth.models.heads import Classifier, DisparityHead
from mtdepth.models.weights import load_matching, weights_of
from mtdepth.recipes import Recipe

log = logging.getLogger(__name__)


def from_encoder_weights(network: keras.Model, recipe: Recipe, choice: str | None) -> str:
    """Fill the encoder as `--encoder_weights` says. Returns from where."""
    path = pretrained.find_weights(recipe, choice)
    if path:
        pretrained.fill_encoder(network, recipe, path)
    return str(path or pretrained.RANDOM)


def from_model(network: keras.Model, card: ModelCard, source: ModelCard, values: Weights) -> str:
    """Fill the layers whose meaning `--init_from` shares with the new run."""
    changed: list[type] = []
    if source.class_names != card.class_names:
        changed.append(Classifier)
    before, now = source.recipe.max_disparity, card.recipe.max_disparity
    if source.recipe.depth and card.recipe.depth and before != now:
        changed.append(DisparityHead)
        log.info(
            f"--init_from has --max_disparity={before:g}, and this run {now:g}, so the "
            f"disparity head starts afresh. Pass --max_disparity={before:g} to keep it."
        )
    weights = weights_of(network)
    dropped = {weight.name for weight in weights if isinstance(weight.layer, tuple(changed))}
    missing = load_matching(network, {n: x for n, x in values.items() if n not in dropped})
    fresh = [weight for weight in weights if weight.name in missing]
    if any(weight.in_encoder for weight in fresh):
        raise UserError(
            f"--init_from has another encoder ({source.recipe.encoder}, channels "
            f"{source.recipe.channels:g}). Pass its --recipe ({source.recipe.name}), --encoder "
            "and --channels."
        )
    layers = ", ".join(dict.fromkeys(weight.layer.name for weight in fresh))
    log.info("Loaded --init_from. Layers that start afresh: %s.", layers or "none")
    return "init_from"
