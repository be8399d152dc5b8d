"""`mtdepth evaluate`: one flat result, with every setting that shaped it."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mtdepth import __version__
from mtdepth.card import ModelCard
from mtdepth.classes import ClassTable
from mtdepth.data.datasets import Dataset, detect_layout, open_dataset
from mtdepth.errors import UserError, first_few
from mtdepth.evaluation import benchmarks, saving
from mtdepth.evaluation import predictions as sources
from mtdepth.evaluation.benchmarks import BENCHMARKS, CROPS, MIN_DEPTH_M, Benchmark
from mtdepth.evaluation.overlap import count_overlap
from mtdepth.evaluation.scoring import DepthScorer, LabelScorer
from mtdepth.files import StrPath
from mtdepth.inference.model import Model, load
from mtdepth.outputs import Inputs
from mtdepth.parallel import thread_map

log = logging.getLogger(__name__)


def evaluate(
    benchmark: str,
    data: StrPath,
    *,
    model: Model | StrPath | None = None,
    predictions: StrPath | None = None,
    list_name: StrPath | None = None,
    crop: str | None = None,
    max_depth_m: float = 80.0,
    depth_unit: str | None = None,
    flip: bool = False,
    allow_overlap: bool = False,
    save_predictions: StrPath | None = None,
    json: StrPath | None = None,
) -> dict[str, Any]:
    """Score a model, or saved predictions, on one of `BENCHMARKS`. `json` saves the result."""
    if (model is None) == (predictions is None):
        raise UserError("Give either --model or --predictions, to say what to score.")
    if predictions and (flip or save_predictions):
        raise UserError("--flip and --save_predictions need a model. Give --model, or drop them.")
    if not MIN_DEPTH_M < max_depth_m < math.inf:
        raise UserError(f"--max_depth_m is {max_depth_m:g}. Give a depth in metres, such as 80.")
    if depth_unit and benchmark != "stereo":
        raise UserError(f"The {benchmark} benchmark has its own unit. Drop --depth_unit.")
    model_path = None if model is None or isinstance(model, Model) else str(model)
    protocol, dataset = open_benchmark(benchmark, data, list_name)
    crop_name, window = _crop(benchmark, protocol, crop)
    inputs = Inputs(model_path, predictions, list_name, dataset=dataset)
    result_file, predictions_file = saving.claim(json, save_predictions, inputs)
    loaded = model if model is None or isinstance(model, Model) else load(model)
    card = loaded.card if loaded else None
    if card and card.pixel_range:
        dataset = dataclasses.replace(dataset, pixel_range=card.pixel_range)
    depth_files, semantic = _truth_files(protocol, dataset, card)
    if save_predictions and not (card and card.recipe.depth):
        raise UserError("--save_predictions needs a model with the depth task. Drop the flag.")
    frames = len(dataset.samples)
    if loaded:
        dataset.refuse_faults()
        count_overlap(loaded.card, dataset, (), allow_overlap)
        stream = sources.from_model(loaded, dataset, flip, semantic is not None)
    else:
        stream = sources.from_file(Path(predictions or ""), frames)
    depth = labels = None
    if depth_files:
        depth = DepthScorer(protocol, dataset, depth_files, card, window, max_depth_m, depth_unit)
    if semantic and card and card.classes:
        labels = LabelScorer(dataset, *semantic, card.classes)

    result: dict[str, Any] = {"benchmark": benchmark, "frames": frames}
    map_size = loaded.size if loaded else ()
    with saving.array_on_disk(predictions_file, (frames, *map_size)) as saved:
        digests = _score_all(stream, frames, depth, labels, saved)
        overlap = count_overlap(card, dataset, digests, allow_overlap) if card else None
        if depth:
            result |= depth.result()
        if labels:
            result |= labels.result()
    result |= {
        "data": str(data),
        "list": str(list_name or protocol.default_list or "all"),
        "model": model_path,
        "predictions": predictions and str(predictions),
        "recipe": card and card.recipe.name,
        "height": card and card.recipe.height,
        "width": card and card.recipe.width,
        "crop": crop_name,
        "min_depth_m": MIN_DEPTH_M,
        "max_depth_m": max_depth_m,
        "depth_unit": depth_unit,
        "flip": flip,
        "median_scaling": False,
        "allow_overlap": allow_overlap,
        "overlapping_frames": overlap,
        "mtdepth_version": __version__,
    }
    if result_file:
        result_file.write_json(result)
    return result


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


def open_benchmark(
    name: str, data: StrPath, list_name: StrPath | None
) -> tuple[Benchmark, Dataset]:
    if name not in BENCHMARKS:
        raise UserError(f"There is no benchmark {name!r}. Choose from: {', '.join(BENCHMARKS)}.")
    protocol, layout = BENCHMARKS[name], detect_layout(Path(data))
    if layout != protocol.layout:
        fitting = next(other for other in BENCHMARKS if BENCHMARKS[other].layout == layout)
        raise UserError(
            f"--benchmark={name} needs data in the {protocol.layout} layout, and {data} is "
            f"{layout}. Correct --data, or pass --benchmark={fitting}."
        )
    own = layout == "stereo"
    return protocol, open_dataset(
        data,
        list_name or protocol.default_list,
        right=False,
        labelled=None if own else False,
        calibrated=not own or Path(data, "depth").is_dir(),
        split=["test"],
        unique=False,
    )


def _crop(name: str, protocol: Benchmark, crop: str | None) -> tuple[str, tuple[float, ...]]:
    if crop not in (None, *CROPS):
        raise UserError(f"--crop must be one of {', '.join(CROPS)}, not {crop!r}.")
    if name == "cityscapes":
        if crop:
            raise UserError("The cityscapes benchmark has its own crop. Drop --crop.")
        return "cityscapes", benchmarks.CITYSCAPES_CROP
    return crop or protocol.crop, CROPS[crop or protocol.crop]


def _truth_files(
    protocol: Benchmark, dataset: Dataset, card: ModelCard | None
) -> tuple[list[Path], tuple[ClassTable, list[Path]] | None]:
    """The depth truth's files, and the semantic truth, as far as there is something to score."""
    semantic = benchmarks.semantic_truth(dataset) if card and card.classes else None
    if semantic and card and card.classes and not set(card.classes.names) & set(semantic[0].names):
        log.warning("The model and the truth share no class name, so there is no mIoU.")
        semantic = None
    only_labels = semantic and dataset.layout == "stereo" and not (dataset.root / "depth").is_dir()
    depth_files = []
    if (card is None or card.recipe.depth) and not only_labels:
        depth_files = [protocol.depth_file(dataset, sample) for sample in dataset.samples]
    elif not semantic:
        raise UserError(
            f"The model predicts only labels, and {dataset.root} has no true labels of its "
            "classes. Score it on kitti2015, cityscapes or a folder with labels/."
        )
    _require(depth_files, protocol.archives)
    _require(semantic[1] if semantic else [], "the dataset's label archive")
    return depth_files, semantic


def _require(paths: Sequence[Path], source: str) -> None:
    if missing := [path for path in paths if not path.is_file()]:
        raise UserError(
            f"The truth of {len(missing):,} of {len(paths):,} frames is missing: "
            f"{first_few(missing, 2)}. Add it ({source}), or correct --list."
        )
