"""Scoring a dataset's frames against their true depth."""

from __future__ import annotations

import logging
import math
from typing import Any, NamedTuple

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.data.benchmark import MIN_DEPTH_M, Truth
from mtdepth.data.layouts.video import VideoFolder
from mtdepth.errors import UserError
from mtdepth.evaluation import units
from mtdepth.evaluation.bench import Bench, require_truth
from mtdepth.evaluation.breakdown import Breakdown, bands
from mtdepth.evaluation.predicted import Predicted, at_pixels
from mtdepth.evaluation.regions import Regions
from mtdepth.geometry.camera import Camera
from mtdepth.images import resize_nearest
from mtdepth.metrics import d1_all, depth_metrics, surer_half_error

log = logging.getLogger(__name__)


class DepthFrame(NamedTuple):
    """One frame's scored pixels: those that count, and have a predicted depth."""

    truth: Truth
    counted: int  # how many pixels count, with or without a predicted depth
    depth_scale: float  # depth in metres times the prediction's disparity
    metrics: dict[str, float]  # none if no pixel is scored
    errors: np.ndarray = np.zeros(0)  # (predicted - true) / true
    median_ratio: float = math.nan  # the median predicted depth over the median true depth
    labels: np.ndarray | None = None
    uncertainty: np.ndarray | None = None


class DepthScorer:
    """`score` may run on any thread. Give its results to `add`."""

    def __init__(self, bench: Bench, card: ModelCard | None) -> None:
        self._bench, self._card = bench, card
        protocol, dataset, unit = bench.protocol, bench.dataset, bench.depth_unit
        self._files = [protocol.depth_file(dataset, sample) for sample in dataset.samples]
        require_truth(self._files, protocol.truth_source)
        self._read_truth = protocol.truth_reader(dataset, unit)
        self._unit_in_doubt = False
        if protocol.has_unit:
            confirmed = units.check_against_stereo(dataset, self._files, unit)
            self._unit_in_doubt = not confirmed and unit is None
        self.regions = Regions.of(dataset, card.classes if card else None)
        self.by_distance = Breakdown.by_distance()
        self.by_class = Breakdown.by_class(self.regions.classes.names if self.regions else ())
        self._metrics: dict[str, list[float]] = {}  # each one, in the frames that have it
        self._median_ratios: list[float] = []
        self._counted = self._scored = 0

    def truth(self, index: int) -> Truth:
        """The pixels of a frame that count."""
        bench = self._bench
        truth = self._read_truth(bench.dataset.samples[index], self._files[index])
        return truth.within(
            bench.crop, bench.max_depth_m if bench.protocol.caps_truth else math.inf
        )

    def depth_scale(self, predicted: Predicted, test: Camera) -> float:
        return predicted.depth_scale or test.depth_m(self._baseline_ratio(test))

    def score(self, index: int, predicted: Predicted) -> DepthFrame:
        truth = self.truth(index)
        camera, counted = truth.camera, len(truth.pixels)
        scale, disparity = self.depth_scale(predicted, camera), predicted.disparity_at(truth)
        known = ~np.isnan(disparity)
        truth = truth.where(known)
        if not known.any():
            return DepthFrame(truth, counted, scale, {})
        truth_m = truth.depth_m.astype(float)
        unclipped_m = scale / np.maximum(disparity[known], 1e-12)
        median_ratio = float(np.median(unclipped_m) / np.median(truth_m))
        if self._bench.median_scaling:
            unclipped_m /= median_ratio
        predicted_m = unclipped_m.clip(MIN_DEPTH_M, self._bench.max_depth_m)
        errors, metrics = predicted_m / truth_m - 1, depth_metrics(truth_m, predicted_m)
        if self._bench.protocol.has_d1:
            true_px, predicted_px = (
                camera.depth_m(m) * camera.width for m in (truth_m, unclipped_m)
            )
            metrics["d1_all"] = d1_all(true_px, predicted_px)
        labels, uncertainty = self._labels_at(truth, index, predicted), None
        if self.regions and labels is not None:
            metrics |= self.regions.errors(labels, abs(errors))
        if predicted.uncertainty is not None:
            uncertainty = at_pixels(predicted.uncertainty, truth)
            metrics["uncertainty_mean"] = float(uncertainty.mean())
            metrics["abs_rel_surer_half"] = surer_half_error(abs(errors), uncertainty)
        return DepthFrame(truth, counted, scale, metrics, errors, median_ratio, labels, uncertainty)

    def add(self, frame: DepthFrame) -> None:
        self._counted += frame.counted
        if not frame.metrics:
            return
        self._scored += len(frame.errors)
        self._median_ratios.append(frame.median_ratio)
        for name, value in frame.metrics.items():
            self._metrics.setdefault(name, []).append(value)
        self.by_distance.add(bands(frame.truth.depth_m), frame.errors)
        if frame.labels is not None:
            self.by_class.add(frame.labels, frame.errors)

    def result(self) -> dict[str, Any]:
        """The number of "frames" with truth, each metric's mean, and the breakdowns."""
        frames = len(self._median_ratios)
        if not self._counted:
            raise UserError("No frame has truth inside the crop and under --max_depth_m.")
        if not frames:
            raise UserError("The predictions have no depth at any pixel with truth. Check them.")
        median_ratio = float(np.median(self._median_ratios))
        if self._unit_in_doubt:
            units.check_against_predictions(self._bench.dataset, 1 / median_ratio)
        if left_out := len(self._files) - frames:
            log.warning("%d frames have no pixel to score and are left out.", left_out)
        means = {name: float(np.mean(values)) for name, values in self._metrics.items()}
        if "abs_rel_surer_half" in means:
            means["surer_half_ratio"] = means.pop("abs_rel_surer_half") / (means["abs_rel"] or 1)
        return {
            "frames": frames,
            **means,
            "median_ratio": median_ratio,
            "coverage": self._scored / self._counted,
            **self.by_distance.result(),
            **self.by_class.result(),
            "classes_from": self.regions and self.regions.source,
        }

    def _labels_at(self, truth: Truth, index: int, predicted: Predicted) -> np.ndarray | None:
        labels = self.regions.labels(index, predicted.labels) if self.regions else None
        if labels is None:
            return None
        whole_height = round(truth.camera.height / self._bench.protocol.top_share)
        return resize_nearest(labels, whole_height, truth.camera.width).take(truth.pixels)

    def _baseline_ratio(self, test: Camera) -> float:
        """What turns the model's disparity into the test rig's. The published protocols take it as
        it is from a model that trained on the benchmark's rigs and does not tell them apart."""
        card, layout = self._card, self._bench.dataset.layout
        if not (card and card.camera):
            return 1.0
        baseline_m = card.camera.baseline_m
        knows_each_rig = card.recipe.reference_camera and card.layout == layout.name
        # The baseline of a model that learned from motion is only a unit.
        had_a_rig = card.layout != VideoFolder.name and card.recipe.depth_from != "motion"
        if had_a_rig and layout.shares_rig(card.layout, baseline_m) and not knows_each_rig:
            return 1.0
        return test.baseline_m / baseline_m
