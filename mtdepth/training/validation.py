"""Scoring the held-out frames against their hints and labels, and drawing a few."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.data.benchmark import MAX_DEPTH_M
from mtdepth.data.pool import Pool
from mtdepth.data.reference import in_reference_units
from mtdepth.data.store import Record
from mtdepth.images import resize_bilinear, resize_nearest
from mtdepth.io.colors import color_disparity
from mtdepth.io.parallel import batched, evenly
from mtdepth.metrics import Confusion, abs_rel, depth_metrics
from mtdepth.training.preparation import TrainingData
from mtdepth.training.shipped import Shipped

PICTURES = 4
STAND_INS = 16  # training frames that calibrate the uncertainty, where none is held out
FEW_FRAMES = 3  # that count as much as the head's own word
# Hints from a drive miss what moves, and the far middle. LiDAR finds about this much more error.
UNSEEN_BY_MOTION = 1.15
DEPTH_METRICS = "abs_rel", "delta1"


class Validation(NamedTuple):
    scores: dict[str, float]  # none without held-out frames
    pictures: np.ndarray


class _Depths(NamedTuple):
    """At the pixels of one frame that count."""

    hinted_m: np.ndarray
    predicted_m: np.ndarray
    expected_error: np.ndarray | None  # by the uncertainty's head, before its calibration
    is_from_a_drive: bool  # whether the hints are a lone camera's, over a steady ground


class _Frame(NamedTuple):
    image: np.ndarray
    disparity: np.ndarray | None
    labels: np.ndarray | None
    given_labels: np.ndarray | None
    depths: _Depths | None


class Validator:
    def __init__(self, shipped: Shipped, card: ModelCard, data: TrainingData) -> None:
        self._shipped, self._card, self._data = shipped, card, data

    def __call__(self) -> Validation:
        data = self._data
        if not data.val_records:
            frames = self._frames(data.pool, data.records[:PICTURES])
            return Validation({}, np.stack([self._picture(frame) for frame in frames]))
        errors, confusion = [], Confusion(self._card.class_count)
        pictures: list[np.ndarray] = []
        shown = evenly(range(len(data.val_records)), PICTURES)
        for number, frame in enumerate(self._frames(data.val_pool, data.val_records)):
            if number in shown:
                pictures.append(self._picture(frame))
            if frame.depths:
                errors.append(depth_metrics(frame.depths.hinted_m, frame.depths.predicted_m))
            if frame.labels is not None and frame.given_labels is not None:
                confusion.add(frame.given_labels, frame.labels)
        scores = {}
        if errors:
            scores = {name: float(np.mean([e[name] for e in errors])) for name in DEPTH_METRICS}
        if confusion.counts.any():
            scores["miou"] = confusion.mean_iou()
        return Validation(scores, np.stack(pictures))

    def error_factor(self) -> float:
        """The error on held-out frames, over what the head expects from its augmented ones.

        The fewer they are, the nearer it stays to 1. Training frames can only raise it.
        """
        data = self._data
        if data.val_records:
            frames = self._frames(data.val_pool, data.val_records)
        else:
            frames = self._frames(data.pool, evenly(data.records, STAND_INS))
        measured, expected = [], []
        for depths in (frame.depths for frame in frames if frame.depths):
            assert depths.expected_error is not None
            unseen = UNSEEN_BY_MOTION if depths.is_from_a_drive else 1.0
            measured.append(unseen * abs_rel(depths.hinted_m, depths.predicted_m))
            expected.append(float(depths.expected_error.mean()))
        if not (sum(measured) > 0 and sum(expected) > 0):
            return 1.0
        factor = (sum(measured) / sum(expected)) ** (len(measured) / (len(measured) + FEW_FRAMES))
        return factor if data.val_records else max(factor, 1.0)

    def _frames(self, pool: Pool, records: Sequence[Record]) -> Iterator[_Frame]:
        for some in batched(records, self._card.recipe.batch_size):
            batch = pool.batch(some)
            if "left.hints" in batch:
                batch["hints"] = batch["left.hints"].astype(np.float32)
            batch = in_reference_units(batch, self._card.reference_baseline_m)
            arrays = batch | self._shipped(batch["left"])
            for i, record in enumerate(some):
                yield self._frame(record, {name: np.asarray(x[i]) for name, x in arrays.items()})

    def _frame(self, record: Record, arrays: dict[str, np.ndarray]) -> _Frame:
        image, disparity, labels, given, depths = arrays["left"], None, None, None, None
        if "labels" in arrays:
            labels = resize_nearest(arrays["labels"].astype(np.uint8), *image.shape[:2])
        if "left.labels" in arrays:
            given = arrays["left.labels"][..., 0]
        if "disparity_0" in arrays:
            disparity = arrays["disparity_0"][..., 0]
        if disparity is not None and "hints" in arrays and record.camera:
            depths = self._depths(record, arrays, given)
        return _Frame(image, disparity, labels, given, depths)

    def _depths(
        self, record: Record, arrays: dict[str, np.ndarray], labels: np.ndarray | None
    ) -> _Depths | None:
        """As the benchmarks count: under their cap, and without the sky."""
        assert record.camera and self._card.camera
        camera = record.camera
        baseline_m = self._card.reference_baseline_m or camera.baseline_m
        scale = camera.fx / camera.width * (baseline_m or self._card.camera.baseline_m)
        hints = arrays["hints"][..., 0]
        counts = hints > scale / MAX_DEPTH_M
        classes = self._data.pool.classes
        if labels is not None and classes and classes.sky is not None:
            counts &= labels != classes.sky
        if not counts.any():
            return None
        disparity = np.maximum(arrays["disparity_0"][..., 0][counts], scale / MAX_DEPTH_M)
        expected = None
        if "error" in arrays:
            expected = resize_bilinear(arrays["error"][..., 0], *hints.shape)[counts]
        is_from_a_drive = not camera.baseline_m and record.ground is not None
        return _Depths(scale / hints[counts], scale / disparity, expected, is_from_a_drive)

    def _picture(self, frame: _Frame) -> np.ndarray:
        panels = [frame.image]
        if frame.disparity is not None:
            panels.append(color_disparity(frame.disparity, self._card.recipe.max_disparity))
        if frame.labels is not None and self._card.classes:
            panels.append(self._card.classes.palette[frame.labels])
        return np.vstack(panels)
