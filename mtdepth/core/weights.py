"""Reading a model's card and named weights: from a run folder, a SavedModel or a weights file."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.runs import RunFolder
from mtdepth.core.runtime import import_tensorflow
from mtdepth.errors import UserError
from mtdepth.io import limits, tensorfile
from mtdepth.io.files import json_text, parse_json, read_json

log = logging.getLogger(__name__)

CARD_NAME = "mtdepth.json"  # a file in a SavedModel's assets.extra/, or a metadata key
SAVED_MODEL_CARD = f"assets.extra/{CARD_NAME}"

Weights = dict[str, np.ndarray]


def is_saved_model(folder: Path) -> bool:
    return (folder / SAVED_MODEL_CARD).is_file()


def is_weights_file(path: Path) -> bool:
    """Whether it starts as safetensors do: the length of a JSON header, and then that."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


def read_weights(path: Path) -> tuple[ModelCard, Weights]:
    run = RunFolder(path)
    if run.exists():
        return _of_run(run)
    if is_saved_model(path):
        return _of_saved_model(path)
    if is_weights_file(path):
        return _of_file(path)
    if path.is_file():
        raise UserError(
            f"{path} holds no weights to read: ONNX and LiteRT files have them only in a fused "
            "form. Give the run folder, a SavedModel, or an export with --format=weights."
        )
    raise UserError(
        f"{path} is not a run folder (it has no recipe.json) nor a SavedModel from mtdepth. "
        "Give the --out of mtdepth train or of mtdepth export."
    )


def write_weights_file(path: Path, card: ModelCard, weights: Mapping[str, np.ndarray]) -> None:
    tensorfile.save(path, weights, {CARD_NAME: json_text(card.to_json())})


def _of_run(run: RunFolder) -> tuple[ModelCard, Weights]:
    card = run.card()
    weights, state = run.restore("average/" if card.recipe.average_share else "network/")
    if state["step"] < state["steps"]:
        log.warning(
            "%s is unfinished: using step %d of %d.", run.path, state["step"], state["steps"]
        )
    return card, weights


def _of_saved_model(path: Path) -> tuple[ModelCard, Weights]:
    values = read_json(path / SAVED_MODEL_CARD, limits.LIST_BYTES)
    import_tensorflow()
    import tensorflow as tf

    try:
        reader = tf.train.load_checkpoint(str(path / "variables" / "variables"))
        weights = {
            name: reader.get_tensor(f"stored/{i}/.ATTRIBUTES/VARIABLE_VALUE")
            for i, name in enumerate(values["weights"])
        }
    except (tf.errors.OpError, ValueError, KeyError, IndexError, RuntimeError) as error:
        raise UserError(f"{path / 'variables'} is damaged. Copy or export it again.") from error
    return ModelCard.from_json(values, path), weights


def _of_file(path: Path) -> tuple[ModelCard, Weights]:
    try:
        weights, note = tensorfile.load(path)
        text = note[CARD_NAME]
    except (tensorfile.DamagedFile, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is damaged, or not from mtdepth export --format=weights. Copy or export it "
            "again. For a checkpoint, give its run folder."
        ) from error
    return ModelCard.from_json(parse_json(text, path), path), weights
