"""Everything that a report says of one model."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth.core.runs import is_run, read_curves
from mtdepth.evaluation.bench import Bench
from mtdepth.evaluation.breakdown import Group
from mtdepth.evaluation.depth_scorer import DepthFrame
from mtdepth.evaluation.predicted import Predicted, inverse
from mtdepth.evaluation.predictions import Predictor
from mtdepth.evaluation.scoring import ModelScorer
from mtdepth.images import resize_nearest
from mtdepth.inference.model import load
from mtdepth.reporting.calibration import Calibration
from mtdepth.reporting.flicker import depth_changes, label_flips
from mtdepth.reporting.steps import Step
from mtdepth.reporting.worst import Shown, WorstFrames

TIMED_FRAMES = 9


@dataclass(frozen=True)
class Measured:
    name: str  # short, for charts and tables
    scores: dict[str, Any]  # flat, as in --json
    by_distance: list[Group]
    by_class: list[Group]
    calibration: dict[float, float]
    worst: list[Shown]
    nearest_m: float  # where the colours of depth begin, in `worst`
    curves: dict[str, dict[int, float]]


def measure(path: Path, name: str, bench: Bench, steps: Sequence[Step]) -> Measured:
    model = load(path)
    predictor = Predictor(model, bench)
    scorer, calibration = ModelScorer(predictor, bench), Calibration()
    worst = WorstFrames(predictor.dataset)

    def watch(index: int, predicted: Predicted, frame: DepthFrame | None) -> None:
        if frame:
            calibration.add(frame)
            worst.add(index, predicted, frame)

    scores: dict[str, Any] = {"model": str(path), "recipe": model.recipe.name, "abs_rel": None}
    scores |= scorer.run(allow_overlap=True, watch=watch)
    scores |= _flicker(predictor, steps, bench.max_depth_m)
    scores["ms_per_frame"] = _ms_per_frame(predictor)
    depth = scorer.depth
    # As in the model's previews.
    nearest_m = model.camera.depth_m(model.recipe.max_disparity) if model.camera else 1.0
    return Measured(
        name,
        scores,
        depth.by_distance.groups() if depth else [],
        depth.by_class.groups() if depth else [],
        calibration.points(),
        worst.shown(nearest_m),
        nearest_m,
        read_curves(path) if is_run(path) else {},
    )


def _flicker(predictor: Predictor, steps: Sequence[Step], cap_m: float) -> dict[str, float]:
    changes, flips = [np.zeros(0)], []
    for step in steps:
        before, after = predictor.stream(step.samples)
        size = step.places.shape[:2]
        if before.depth_scale:
            before_m, after_m = (_depth_m(each, size, cap_m) for each in (before, after))
            changes.append(depth_changes(before_m, after_m, step.places, step.camera))
        if before.labels is not None and after.labels is not None:
            first, second = (resize_nearest(x, *size) for x in (before.labels, after.labels))
            flips.append(label_flips(first, second, step.places).mean())
    scores: dict[str, float] = {"flicker_steps": len(steps)}
    if (pooled := np.concatenate(changes)).size:
        median, high = np.percentile(pooled, [50, 95]).tolist()
        scores |= {"flicker_median": median, "flicker_p95": high}
    if flips:
        scores["flicker_labels"] = float(np.mean(flips))
    return scores


def _depth_m(predicted: Predicted, size: tuple[int, ...], cap_m: float) -> np.ndarray:
    """0 where there is none, and past the cap."""
    assert predicted.disparity is not None and predicted.depth_scale
    depth_m = predicted.depth_scale * inverse(resize_nearest(predicted.disparity, *size))
    return np.where(depth_m < cap_m, depth_m, 0)


def _ms_per_frame(predictor: Predictor) -> float:
    """The median for one frame at a time, from its file to its maps."""
    times_s = []
    for sample in itertools.islice(itertools.cycle(predictor.dataset.samples), TIMED_FRAMES):
        start = time.perf_counter()
        list(predictor.stream([sample]))
        times_s.append(time.perf_counter() - start)
    return 1000 * float(np.median(times_s))
