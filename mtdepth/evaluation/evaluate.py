"""`mtdepth evaluate`: one flat result, with every setting that shaped it."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mtdepth import __version__
from mtdepth.camera import Camera
from mtdepth.card import ModelCard
from mtdepth.classes import IGNORE, ClassTable
from mtdepth.data.datasets import Dataset, detect_layout, open_dataset
from mtdepth.errors import UserError, first_few
from mtdepth.evaluation import benchmarks, saving
from mtdepth.evaluation import predictions as sources
from mtdepth.evaluation.benchmarks import BENCHMARKS, CROPS, MIN_DEPTH_M, Benchmark, Truth
from mtdepth.evaluation.metrics import Confusion, d1_all, depth_metrics
from mtdepth.evaluation.overlap import count_overlap
from mtdepth.files import StrPath
from mtdepth.images import read_ids, resize_bilinear, resize_nearest
from mtdepth.inference.model import Model, load
from mtdepth.outputs import Inputs
from mtdepth.parallel import thread_map

log = logging.getLogger(__name__)

KITTI_BASELINES_M = 0.529, 0.541


def evaluate(
    benchmark: str,
    data: StrPath,
    *,
    model: Model | StrPath | None = None,
    predictions: StrPath | None = None,
    list_name: StrPath | None = None,
    crop: str | None = None,
    max_depth_m: float = 80.0,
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
    protocol, dataset = open_benchmark(benchmark, data, list_name)
    crop_name, window = _crop(benchmark, protocol, crop)
    model_path = None if model is None or isinstance(model, Model) else str(model)
    inputs = Inputs(model_path, predictions, list_name, dataset=dataset)
    result_file, predictions_file = saving.claim(json, save_predictions, inputs)
    loaded = model if model is None or isinstance(model, Model) else load(model)
    card = loaded.card if loaded else None
    depth_files, semantic = _truth_files(protocol, dataset, card)
    if save_predictions and not (card and card.recipe.depth):
        raise UserError("--save_predictions needs a model with the depth task. Drop the flag.")
    if loaded:
        dataset.refuse_faults()
        count_overlap(loaded.card, dataset, (), allow_overlap)
        stream = sources.from_model(loaded, dataset, flip, semantic is not None)
    else:
        stream = sources.from_file(Path(predictions or ""), len(dataset.samples))
    read_truth, confusion = protocol.truth_reader(), Confusion(len(semantic[0]) if semantic else 0)
    translation = (
        _translation(card.classes, semantic[0]) if card and card.classes and semantic else None
    )

    def score(numbered: tuple[int, sources.Predicted]) -> tuple[Any, ...]:
        index, predicted = numbered
        errors, labels, disparity = None, None, predicted.disparity
        if depth_files and disparity is not None:
            truth = read_truth(dataset.samples[index], depth_files[index])
            if card:
                disparity = disparity * _baseline_ratio(card, dataset, truth.camera)
            truth = truth.within(window, max_depth_m if protocol.caps_truth else math.inf)
            errors = _depth_errors(truth, disparity, max_depth_m, benchmark == "kitti2015")
        if semantic and translation is not None and predicted.labels is not None:
            classes, path = semantic[0], semantic[1][index]
            true_labels = classes.to_indices(read_ids(path), path)
            labels = true_labels, resize_nearest(translation[predicted.labels], *true_labels.shape)
        return predicted.digest, disparity, errors, labels

    scored, digests = [], []
    frames = len(dataset.samples)
    map_size = loaded.size if loaded else ()
    with saving.array_on_disk(predictions_file, (frames, *map_size)) as saved:
        results = tqdm(
            thread_map(score, enumerate(stream)), "Scoring", frames, delay=2, disable=None
        )
        for index, (digest, disparity, errors, labels) in enumerate(results):
            digests.append(digest)
            scored += [errors] if errors else []
            if labels:
                confusion.add(*labels)
            if saved is not None:
                saved[index] = disparity
        overlap = count_overlap(card, dataset, digests, allow_overlap) if card else None
        if depth_files and len(scored) < frames:
            if not scored:
                raise UserError("No frame has truth inside the crop and under --max_depth_m.")
            log.warning(
                "%d frames have no valid depth truth and are left out.", frames - len(scored)
            )
    result: dict[str, Any] = {"benchmark": benchmark, "frames": len(scored) or frames}
    result |= {name: float(np.mean([e[name] for e in scored])) for name in (scored or [()])[0]}
    if semantic and confusion.counts.any():
        keys = _iou_keys(semantic[0].names)
        iou = {keys[index]: value for index, value in confusion.iou().items()}
        result |= {"miou": confusion.mean_iou(), "classes_scored": len(iou), **iou}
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
        "flip": flip,
        "median_scaling": False,
        "allow_overlap": allow_overlap,
        "overlapping_frames": overlap,
        "mtdepth_version": __version__,
    }
    if result_file:
        result_file.write_json(result)
    return result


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


def _translation(own: ClassTable, truth: ClassTable) -> np.ndarray:
    """Each of the model's classes as an index of the truth's, by name."""
    indices = [truth.names.index(name) if name in truth.names else IGNORE for name in own.names]
    return np.array(indices, np.uint8)


def _baseline_ratio(card: ModelCard, dataset: Dataset, test: Camera) -> float:
    """What turns the model's disparity into that of the test rig; 1 if it trained on that rig."""
    if not card.camera:
        return 1.0
    low, high = KITTI_BASELINES_M
    on_kitti = dataset.layout.startswith("kitti") and low <= card.camera.baseline_m <= high
    on_cityscapes = dataset.layout == card.layout == "cityscapes"
    return 1.0 if on_kitti or on_cityscapes else test.baseline_m / card.camera.baseline_m


def _depth_errors(
    truth: Truth, disparity: np.ndarray, max_depth_m: float, with_d1: bool
) -> dict[str, float] | None:
    if not truth.pixels.size:
        return None
    camera, truth_m = truth.camera, truth.depth_m.astype(float)
    at_truth = (
        resize_bilinear(disparity, camera.height, camera.width).take(truth.pixels).astype(float)
    )
    predicted_m = camera.depth_m(np.maximum(at_truth, 1e-12)).clip(MIN_DEPTH_M, max_depth_m)
    errors = depth_metrics(truth_m, predicted_m)
    if with_d1:
        errors["d1_all"] = d1_all(camera.depth_m(truth_m) * camera.width, at_truth * camera.width)
    return errors


def _iou_keys(names: Sequence[str]) -> list[str]:
    """Spaces become underscores, unless two classes would then share a key."""
    joined = [name.replace(" ", "_") for name in names]
    return [
        f"iou_{key if joined.count(key) == 1 else name}"
        for name, key in zip(names, joined, strict=True)
    ]
