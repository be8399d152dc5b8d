"""`mtdepth evaluate`: one flat result, with every setting that shaped it."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from mtdepth import __version__
from mtdepth.core.card import ModelCard
from mtdepth.data.benchmark import CROPS, MIN_DEPTH_M, Benchmark, Crop
from mtdepth.data.datasets import open_dataset
from mtdepth.data.layouts import detect_layout, find_benchmark
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError, first_few
from mtdepth.evaluation import predictions as sources
from mtdepth.evaluation import saving
from mtdepth.evaluation.other_lens import other_camera
from mtdepth.evaluation.overlap import count_overlap
from mtdepth.evaluation.scoring import DepthOptions, DepthScorer, LabelScorer
from mtdepth.gate.outputs import Inputs, OutputFile
from mtdepth.inference.model import Model, load
from mtdepth.io.files import StrPath
from mtdepth.io.parallel import thread_map

log = logging.getLogger(__name__)


class _Options(NamedTuple):
    depth: DepthOptions
    flip: bool
    allow_overlap: bool


def evaluate(
    benchmark: str | None = None,
    data: StrPath | None = None,
    *,
    model: Model | StrPath | None = None,
    predictions: StrPath | None = None,
    list_name: StrPath | None = None,
    crop: str | None = None,
    max_depth_m: float = 80.0,
    depth_unit: str | None = None,
    flip: bool = False,
    median_scaling: bool = False,
    allow_overlap: bool = False,
    save_predictions: StrPath | None = None,
    json: StrPath | None = None,
) -> dict[str, Any]:
    """Score a model, or saved predictions, on a benchmark. The arguments are the command's flags.

    Without a `benchmark`, `data` is a stereo or video folder with depth/.

    Returns:
        The metrics, such as "abs_rel" and "miou", and every setting that shaped them.
    """
    _check_options(model, predictions, bool(flip or save_predictions), max_depth_m)
    if data is None:
        raise UserError("Give the dataset to score on, as in evaluate(data=FOLDER, model=MODEL).")
    benchmark = benchmark or own_benchmark(data)
    protocol, dataset = open_benchmark(benchmark, data, list_name)
    if predictions or save_predictions:
        _require_baseline(dataset, "--predictions" if predictions else "--save_predictions")
    crop_name, window = _crop(benchmark, protocol, crop)
    if depth_unit and not protocol.has_unit:
        raise UserError(f"The {benchmark} benchmark has its own unit. Drop --depth_unit.")
    model_path = None if model is None or isinstance(model, Model) else str(model)
    inputs = Inputs(model_path, predictions, list_name, dataset=dataset)
    result_file, predictions_file = saving.claim(json, save_predictions, inputs)
    loaded = model if model is None or isinstance(model, Model) else load(model)
    depth_options = DepthOptions(window, max_depth_m, depth_unit, median_scaling)
    options = _Options(depth_options, flip, allow_overlap)
    if loaded:
        scores, overlap = _score_model(loaded, protocol, dataset, options, predictions_file)
    else:
        scores, overlap = _score_file(Path(predictions or ""), protocol, dataset, options), None
    result = {
        "benchmark": benchmark,
        "frames": len(dataset.samples),
        **scores,
        "data": str(data),
        "list": str(list_name or protocol.default_list or "all"),
        "model": model_path,
        "predictions": predictions and str(predictions),
        "recipe": loaded and loaded.recipe.name,
        "height": loaded and loaded.recipe.height,
        "width": loaded and loaded.recipe.width,
        "crop": crop_name,
        "min_depth_m": MIN_DEPTH_M,
        "max_depth_m": max_depth_m,
        "depth_unit": depth_unit,
        "flip": flip,
        "median_scaling": median_scaling,
        "other_lens": bool(loaded and other_camera(loaded.card, dataset)),
        "allow_overlap": allow_overlap,
        "overlapping_frames": overlap,
        "mtdepth_version": __version__,
    }
    if result_file:
        result_file.write_json(result)
    return result


def _check_options(
    model: object, predictions: object, needs_model: bool, max_depth_m: float
) -> None:
    if (model is None) == (predictions is None):
        raise UserError("Give either --model or --predictions, to say what to score.")
    if predictions and needs_model:
        raise UserError("--flip and --save_predictions need a model. Give --model, or drop them.")
    if not MIN_DEPTH_M < max_depth_m < math.inf:
        raise UserError(f"--max_depth_m is {max_depth_m:g}. Give a depth in metres, such as 80.")


def _require_baseline(dataset: Dataset, flag: str) -> None:
    if any(sample.camera and not sample.camera.baseline_m for sample in dataset.samples):
        raise UserError(
            f"{flag} is a file of disparities, which have no metres in {dataset.root}: its camera "
            f"is a lone one, with no baseline. Score a --model without {flag}; mtdepth predict "
            "writes depth maps."
        )


def _score_file(
    path: Path, protocol: Benchmark, dataset: Dataset, options: _Options
) -> dict[str, float]:
    frames = len(dataset.samples)
    depth = _depth_scorer(protocol, dataset, None, options)
    _score_all(sources.from_file(path, frames), frames, depth, None, None)
    return depth.result()


def _score_model(
    model: Model,
    protocol: Benchmark,
    dataset: Dataset,
    options: _Options,
    predictions_file: OutputFile | None,
) -> tuple[dict[str, float], int]:
    """The scores, and how many of the frames the model trained on."""
    card, frames = model.card, len(dataset.samples)
    if predictions_file and not card.recipe.depth:
        raise UserError("--save_predictions needs a model with the depth task. Drop the flag.")
    if card.pixel_range:
        dataset = dataclasses.replace(dataset, pixel_range=card.pixel_range)
    labels, depth = _label_scorer(dataset, card), None
    if card.recipe.depth and (labels is None or dataset.layout.has_depth_truth(dataset.root)):
        depth = _depth_scorer(protocol, dataset, card, options)
    elif labels is None:
        raise UserError(
            f"The model predicts only labels, and {dataset.root} has no true labels of its "
            "classes. Score it on kitti2015, cityscapes or a folder with labels/."
        )
    dataset.refuse_faults()
    count_overlap(card, dataset, (), options.allow_overlap)  # by name now, and by content below
    stream = sources.from_model(model, dataset, protocol, options.flip, labels is not None)
    with saving.array_on_disk(predictions_file, (frames, *model.size)) as saved:
        digests = _score_all(stream, frames, depth, labels, saved)
        overlap = count_overlap(card, dataset, digests, options.allow_overlap)
        scores = depth.result() if depth else {}
        if labels:
            scores |= labels.result()
    return scores, overlap


def _score_all(
    stream: Iterator[sources.Predicted],
    frames: int,
    depth: DepthScorer | None,
    labels: LabelScorer | None,
    saved: np.ndarray | None,
) -> list[str]:
    """Feed the scorers, and fill `saved` with the disparities. Returns the images' digests."""

    def score(numbered: tuple[int, sources.Predicted]) -> tuple[Any, ...]:
        index, predicted = numbered
        depth_frame = label_frame = None
        if depth and predicted.disparity is not None:
            depth_frame = depth.score(index, predicted.disparity)
        if labels and predicted.labels is not None:
            label_frame = labels.score(index, predicted.labels)
        return predicted, depth_frame, label_frame

    digests = []
    results = tqdm(thread_map(score, enumerate(stream)), "Scoring", frames, delay=2, disable=None)
    for index, (predicted, depth_frame, label_frame) in enumerate(results):
        digests.append(predicted.digest)
        if depth:
            depth.add(depth_frame)
        if labels:
            labels.add(label_frame)
        if saved is not None:
            saved[index] = depth_frame.disparity if depth else predicted.disparity
    return digests


def own_benchmark(data: StrPath) -> str:
    """The benchmark of a user's folder. A public dataset's protocol is never guessed."""
    layout = detect_layout(Path(data))
    if not layout.has_own_truth or len(layout.benchmarks) != 1:
        choices = " or ".join(f"--benchmark={name}" for name in layout.benchmarks)
        fix = f"Pass {choices}." if choices else "Score on a stereo or video folder with depth/."
        raise UserError(f"{data} is {layout.description}, which needs a benchmark. {fix}")
    return next(iter(layout.benchmarks))


def open_benchmark(
    name: str, data: StrPath, list_name: StrPath | None
) -> tuple[Benchmark, Dataset]:
    wanted, protocol = find_benchmark(name)
    layout = detect_layout(Path(data))
    if layout is not wanted:
        fitting = "".join(f", or pass --benchmark={other}" for other in layout.benchmarks)
        raise UserError(
            f"--benchmark={name} needs data in the {wanted.name} layout, and {data} is "
            f"{layout.name}. Correct --data{fitting}."
        )
    return protocol, open_dataset(
        data,
        list_name or protocol.default_list,
        right=False,
        labelled=None if layout.has_own_truth else False,
        calibrated=layout.has_depth_truth(Path(data)),
        for_testing=True,
    )


def _crop(name: str, protocol: Benchmark, crop: str | None) -> tuple[str, Crop]:
    if crop not in (None, *CROPS):
        raise UserError(f"--crop must be one of {', '.join(CROPS)}, not {crop!r}.")
    if protocol.own_crop:
        if crop:
            raise UserError(f"The {name} benchmark has its own crop. Drop --crop.")
        return name, protocol.own_crop
    return crop or protocol.crop, CROPS[crop or protocol.crop]


def _depth_scorer(
    protocol: Benchmark, dataset: Dataset, card: ModelCard | None, options: _Options
) -> DepthScorer:
    files = [protocol.depth_file(dataset, sample) for sample in dataset.samples]
    _require(files, protocol.truth_source)
    return DepthScorer(protocol, dataset, files, card, options.depth)


def _label_scorer(dataset: Dataset, card: ModelCard) -> LabelScorer | None:
    """None if the model has no labels, or the dataset no true ones of its classes."""
    truth = dataset.layout.true_labels(dataset) if card.classes else None
    if not (truth and card.classes):
        return None
    classes, files = truth
    if not set(card.classes.names) & set(classes.names):
        log.warning("The model and the truth share no class name, so there is no mIoU.")
        return None
    _require(files, "the dataset's label archive")
    return LabelScorer(dataset, classes, files, card.classes)


def _require(paths: Sequence[Path], source: str) -> None:
    if missing := [path for path in paths if not path.is_file()]:
        raise UserError(
            f"The truth of {len(missing):,} of {len(paths):,} frames is missing: "
            f"{first_few(missing, 2)}. Add it ({source}), or correct --list."
        )
