"""Scoring a dataset's frames against their truth: one scorer for depth, and one for labels."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import IGNORE, ClassTable
from mtdepth.data.benchmark import MIN_DEPTH_M, Benchmark, Crop
from mtdepth.data.labels import indices_in, read_labels, refuse_lost_class
from mtdepth.data.layouts.video import VideoFolder
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError
from mtdepth.evaluation import units
from mtdepth.evaluation.regions import Regions
from mtdepth.geometry.camera import Camera
from mtdepth.images import resize_bilinear, resize_nearest
from mtdepth.metrics import Confusion, d1_all, depth_metrics

log = logging.getLogger(__name__)


class DepthOptions(NamedTuple):
    crop: Crop
    max_depth_m: float
    unit: str | None
    median_scaling: bool


class DepthFrame(NamedTuple):
    disparity: np.ndarray  # as the test rig would see it
    errors: dict[str, float] | None  # None if the frame has no truth that counts
    median_ratio: float  # the median predicted depth over the median true depth


class DepthScorer:
    """`score` may run on any thread. Give its results to `add`."""

    def __init__(
        self,
        protocol: Benchmark,
        dataset: Dataset,
        files: Sequence[Path],
        card: ModelCard | None,
        options: DepthOptions,
    ) -> None:
        self._dataset, self._files, self._card = dataset, files, card
        self._protocol, self._options = protocol, options
        self._truth_cap_m = options.max_depth_m if protocol.caps_truth else math.inf
        self._read_truth = protocol.truth_reader(dataset, options.unit)
        self._regions = Regions.of(dataset)
        self._unit_in_doubt = False
        if protocol.has_unit:
            confirmed = units.check_against_stereo(dataset, files, options.unit)
            self._unit_in_doubt = not confirmed and options.unit is None
        self._errors: dict[str, list[float]] = {}  # each metric, in the frames that have it
        self._median_ratios: list[float] = []

    def score(self, index: int, disparity: np.ndarray) -> DepthFrame:
        truth = self._read_truth(self._dataset.samples[index], self._files[index])
        camera = self._with_baseline(truth.camera)
        disparity = disparity * self._baseline_ratio(camera)
        truth = truth.within(self._options.crop, self._truth_cap_m)
        if not truth.pixels.size:
            return DepthFrame(disparity, None, math.nan)
        truth_m = truth.depth_m.astype(float)
        full_size = resize_bilinear(disparity, camera.height, camera.width)
        at_truth = np.maximum(full_size.take(truth.pixels).astype(float), 1e-12)
        median_ratio = float(np.median(camera.depth_m(at_truth)) / np.median(truth_m))
        if self._options.median_scaling:
            at_truth *= median_ratio
        predicted_m = camera.depth_m(at_truth).clip(MIN_DEPTH_M, self._options.max_depth_m)
        errors = depth_metrics(truth_m, predicted_m)
        if self._protocol.has_d1:
            true_px = camera.depth_m(truth_m) * camera.width
            errors["d1_all"] = d1_all(true_px, at_truth * camera.width)
        if self._regions:
            errors |= self._regions.errors(index, truth, predicted_m)
        return DepthFrame(disparity, errors, median_ratio)

    def add(self, frame: DepthFrame) -> None:
        if frame.errors:
            self._median_ratios.append(frame.median_ratio)
            for name, value in frame.errors.items():
                self._errors.setdefault(name, []).append(value)

    def result(self) -> dict[str, float]:
        """The number of "frames" with truth, each metric's mean, and the "median_ratio"."""
        frames = len(self._median_ratios)
        if not frames:
            raise UserError("No frame has truth inside the crop and under --max_depth_m.")
        median_ratio = float(np.median(self._median_ratios))
        if self._unit_in_doubt:
            units.check_against_predictions(self._dataset, 1 / median_ratio)
        if left_out := len(self._files) - frames:
            log.warning("%d frames have no valid depth truth and are left out.", left_out)
        means = {name: float(np.mean(values)) for name, values in self._errors.items()}
        return {"frames": frames, **means, "median_ratio": median_ratio}

    def _with_baseline(self, test: Camera) -> Camera:
        """A lone camera borrows the model's baseline, with which its disparity gives metres."""
        if test.baseline_m:
            return test
        assert self._card and self._card.camera
        return dataclasses.replace(test, baseline_m=self._card.camera.baseline_m)

    def _baseline_ratio(self, test: Camera) -> float:
        """What turns the model's disparity into the test rig's. The published protocols take it as
        it is from a model that trained on the benchmark's rigs and does not tell them apart."""
        card, layout = self._card, self._dataset.layout
        if not (card and card.camera):
            return 1.0
        baseline_m = card.camera.baseline_m
        knows_each_rig = card.recipe.reference_camera and card.layout == layout.name
        # The baseline of a model that learned from motion is only a unit.
        had_a_rig = card.layout != VideoFolder.name and card.recipe.depth_from != "motion"
        if had_a_rig and layout.shares_rig(card.layout, baseline_m) and not knows_each_rig:
            return 1.0
        return test.baseline_m / baseline_m


class LabelScorer:
    """`score` may run on any thread. Give its results to `add`."""

    def __init__(
        self, dataset: Dataset, truth: ClassTable, files: Sequence[Path], own: ClassTable
    ) -> None:
        self._root, self._classes, self._files = dataset.root, truth, files
        by_name = [truth.names.index(name) if name in truth.names else IGNORE for name in own.names]
        self._translation = np.array(by_name, np.uint8)
        self._confusion = Confusion(len(truth))
        self._found: set[int] = set()

    def score(self, index: int, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true labels, and the predicted ones in the truth's classes and size."""
        truth = read_labels(self._files[index], self._classes)
        return truth, resize_nearest(self._translation[labels], *truth.shape)

    def add(self, frame: tuple[np.ndarray, np.ndarray]) -> None:
        self._confusion.add(*frame)
        self._found.update(indices_in(frame[0]))

    def result(self) -> dict[str, float]:
        refuse_lost_class(self._classes, self._found, self._root)
        if not self._confusion.counts.any():
            return {}
        keys = _iou_keys(self._classes.names)
        iou = {keys[index]: value for index, value in self._confusion.iou().items()}
        return {"miou": self._confusion.mean_iou(), "classes_scored": len(iou), **iou}


def _iou_keys(names: Sequence[str]) -> list[str]:
    """Spaces become underscores, unless two classes would then share a key."""
    joined = [name.replace(" ", "_") for name in names]
    return [
        f"iou_{key if joined.count(key) == 1 else name}"
        for name, key in zip(names, joined, strict=True)
    ]
