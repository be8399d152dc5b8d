"""Scoring the held-out pairs against their hints and labels, and drawing a few."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from mtdepth.core.card import ModelCard
from mtdepth.data.reference import in_reference_units
from mtdepth.images import resize_nearest
from mtdepth.io.colors import color_disparity
from mtdepth.io.parallel import batched
from mtdepth.layers.forms import inference_form, using
from mtdepth.metrics import Confusion, depth_metrics
from mtdepth.training.preparation import TrainingData

PICTURES = 4
TARGETS: list[str] = ["hints", "labels"]
DEPTH_METRICS = "abs_rel", "delta1"


class Validation(NamedTuple):
    scores: dict[str, float]  # none without held-out pairs
    pictures: np.ndarray


class _Frame(NamedTuple):
    image: np.ndarray
    disparity: np.ndarray | None
    labels: np.ndarray | None
    targets: Mapping[str, np.ndarray]  # "hints" and "labels", as far as there are any


class Validator:
    def __init__(self, network: keras.Model, card: ModelCard, data: TrainingData) -> None:
        self._card, self._data = card, data

        def predict(images: tf.Tensor) -> dict[str, tf.Tensor]:
            with using(inference_form()):
                return network(tf.cast(images, tf.float32) / 255)

        signature = [tf.TensorSpec(network.input_shape, tf.uint8)]
        self._predict = tf.function(predict, input_signature=signature, autograph=False)

    def __call__(self) -> Validation:
        errors, confusion = [], Confusion(self._card.class_count)
        pictures: list[np.ndarray] = []
        for frame in self._frames():
            if len(pictures) < PICTURES:
                pictures.append(self._picture(frame))
            hints = frame.targets.get("hints")
            if frame.disparity is not None and hints is not None and hints.any():
                known = hints > 0
                errors.append(depth_metrics(1 / hints[known], 1 / (frame.disparity[known] + 1e-6)))
            if frame.labels is not None and "labels" in frame.targets:
                confusion.add(frame.targets["labels"], frame.labels)
        scores = {}
        if errors:
            scores = {name: float(np.mean([e[name] for e in errors])) for name in DEPTH_METRICS}
        if confusion.counts.any():
            scores["miou"] = confusion.mean_iou()
        return Validation(scores if self._data.val_records else {}, np.stack(pictures))

    def _frames(self) -> Iterator[_Frame]:
        """The held-out frames; without any, a few training frames to draw."""
        pool, records = self._data.val_pool, self._data.val_records
        if not records:
            pool, records = self._data.pool, self._data.records[:PICTURES]
        for some in batched(records, self._card.recipe.batch_size):
            batch = pool.batch(some)
            if "left.hints" in batch:
                batch["hints"] = batch["left.hints"].astype(np.float32)
            if "left.labels" in batch:
                batch["labels"] = batch["left.labels"]
            batch = in_reference_units(batch, self._card.reference_baseline_m)
            outputs = self._predict(batch["left"])
            for i, image in enumerate(batch["left"]):
                disparity = labels = None
                if "disparity_0" in outputs:
                    disparity = outputs["disparity_0"][i, ..., 0].numpy()
                if "logits" in outputs:
                    labels = tf.argmax(outputs["logits"][i], -1).numpy().astype(np.uint8)
                    labels = resize_nearest(labels, *image.shape[:2])
                targets = {n: np.asarray(batch[n][i, ..., 0]) for n in TARGETS if n in batch}
                yield _Frame(image, disparity, labels, targets)

    def _picture(self, frame: _Frame) -> np.ndarray:
        panels = [frame.image]
        if frame.disparity is not None:
            panels.append(color_disparity(frame.disparity, self._card.recipe.max_disparity))
        if frame.labels is not None and self._card.classes:
            panels.append(self._card.classes.palette[frame.labels])
        return np.vstack(panels)
