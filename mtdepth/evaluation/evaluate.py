"""`mtdepth evaluate`: one flat result, with every setting that shaped it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from mtdepth import __version__
from mtdepth.data.benchmark import MAX_DEPTH_M, MIN_DEPTH_M
from mtdepth.errors import UserError
from mtdepth.evaluation import saving
from mtdepth.evaluation.bench import Bench, open_bench
from mtdepth.evaluation.depth_scorer import DepthScorer
from mtdepth.evaluation.flip import WithFlip
from mtdepth.evaluation.predictions import Predictor
from mtdepth.evaluation.scoring import ModelScorer, score_all
from mtdepth.evaluation.stored import open_stored
from mtdepth.evaluation.stored_unit import settle_unit
from mtdepth.evaluation.submission import write_submission
from mtdepth.gate.outputs import Inputs, OutputFile
from mtdepth.inference.model import Model, load
from mtdepth.io.files import StrPath
from mtdepth.io.parallel import thread_map


def evaluate(
    benchmark: str | None = None,
    data: StrPath | None = None,
    *,
    model: Model | StrPath | None = None,
    predictions: StrPath | None = None,
    predictions_unit: str | None = None,
    list_name: StrPath | None = None,
    crop: str | None = None,
    max_depth_m: float = MAX_DEPTH_M,
    depth_unit: str | None = None,
    camera_height_m: float | None = None,
    pitch_deg: float | None = None,
    flip: bool = False,
    median_scaling: bool = False,
    allow_overlap: bool = False,
    save_predictions: StrPath | None = None,
    submission: StrPath | None = None,
    json: StrPath | None = None,
) -> dict[str, Any]:
    """Score a model, or saved predictions, on a benchmark. The arguments are the command's flags.

    Without a `benchmark`, `data` is a stereo or video folder with depth/. With `submission`, it is
    the images of KITTI's depth prediction benchmark, and nothing is scored.

    Returns:
        The metrics, such as "abs_rel" and "miou", and every setting that shaped them.
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either --model or --predictions, to say what to score.")
    if predictions:
        _refuse(
            "needs a --model", flip=flip, save_predictions=save_predictions, submission=submission
        )
        _refuse("needs a --model", camera_height_m=camera_height_m, pitch_deg=pitch_deg)
    else:
        _refuse("is for --predictions", predictions_unit=predictions_unit)
    if data is None:
        raise UserError("Give the dataset to score on, as in evaluate(data=FOLDER, model=MODEL).")
    if submission and model is not None:
        why = "has no use with --submission, which scores nothing"
        _refuse(why, benchmark=benchmark, list=list_name, crop=crop, depth_unit=depth_unit)
        _refuse(why, median_scaling=median_scaling, save_predictions=save_predictions, json=json)
        _refuse(why, camera_height_m=camera_height_m, pitch_deg=pitch_deg)
        frames = write_submission(_loaded(model, flip), Path(data), Path(submission), max_depth_m)
        return {"frames": frames, "submission": str(submission)}
    bench = open_bench(
        benchmark,
        data,
        list_name,
        crop=crop,
        max_depth_m=max_depth_m,
        depth_unit=depth_unit,
        median_scaling=median_scaling,
        camera_height_m=camera_height_m,
        pitch_deg=pitch_deg,
    )
    if save_predictions:
        saving.require_baseline(bench.dataset, "--save_predictions")
    model_path = None if model is None or isinstance(model, Model) else str(model)
    inputs = Inputs(model_path, predictions, list_name, dataset=bench.dataset)
    result_file, predictions_file = saving.claim(json, save_predictions, inputs)
    loaded = None if model is None else _loaded(model, flip)
    if loaded:
        scores = _score_model(loaded, bench, allow_overlap, predictions_file)
    else:
        scores = _score_stored(Path(predictions or ""), predictions_unit, bench)
    result = {
        "benchmark": bench.name,
        **scores,
        "data": str(data),
        "list": str(list_name or bench.protocol.default_list or "all"),
        "model": model_path,
        "predictions": predictions and str(predictions),
        "recipe": loaded and loaded.recipe.name,
        "height": loaded and loaded.recipe.height,
        "width": loaded and loaded.recipe.width,
        "crop": bench.crop_name,
        "min_depth_m": MIN_DEPTH_M,
        "max_depth_m": max_depth_m,
        "depth_unit": depth_unit,
        "flip": flip,
        "median_scaling": median_scaling,
        "allow_overlap": allow_overlap,
        "mtdepth_version": __version__,
    }
    if result_file:
        result_file.write_json(result)
    return result


def _refuse(why: str, **flags: object) -> None:
    for name, value in flags.items():
        if value is not None and value is not False:
            raise UserError(f"--{name} {why}. Drop the flag.")


def _loaded(model: Model | StrPath, flip: bool) -> Model:
    loaded = model if isinstance(model, Model) else load(model)
    return Model(WithFlip(loaded.backend), loaded.unrectified) if flip else loaded


def _score_model(
    model: Model, bench: Bench, allow_overlap: bool, predictions_file: OutputFile | None
) -> dict[str, Any]:
    if predictions_file and not model.recipe.depth:
        raise UserError("--save_predictions needs a model with the depth task. Drop the flag.")
    scorer = ModelScorer(Predictor(model, bench), bench)
    if not (scorer.depth or scorer.labels):
        raise UserError(
            f"The model predicts only labels, and {bench.dataset.root} has no true labels of its "
            "classes. Score it on kitti2015, cityscapes or a folder with labels/."
        )
    with saving.saver(predictions_file, bench, model.size) as save:
        return scorer.run(allow_overlap, save)


def _score_stored(path: Path, unit: str | None, bench: Bench) -> dict[str, Any]:
    frames = len(bench.dataset.samples)
    stored, scorer = open_stored(path, bench), DepthScorer(bench, None)
    settled = unit or settle_unit(stored, scorer, frames, bench.median_scaling)
    stream = thread_map(lambda index: stored.read(index, settled), range(frames))
    for _ in score_all(stream, bench, scorer):
        pass
    settings = {"predictions_unit": settled, "other_lens": False, "overlapping_frames": None}
    return scorer.result() | settings
