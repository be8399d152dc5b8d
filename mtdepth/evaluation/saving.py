"""The files that `evaluate` writes: its result, and a model's predictions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError
from mtdepth.evaluation.bench import Bench
from mtdepth.evaluation.depth_scorer import DepthFrame
from mtdepth.evaluation.predicted import Predicted
from mtdepth.evaluation.scoring import Watcher
from mtdepth.gate.outputs import Inputs, OutputFile, check_apart
from mtdepth.gate.ownership import is_sealed, untouched_json
from mtdepth.images import resize_bilinear
from mtdepth.io.files import StrPath


def claim(
    json: StrPath | None, save_predictions: StrPath | None, inputs: Inputs
) -> tuple[OutputFile | None, OutputFile | None]:
    """The result's file and the predictions', as far as they are asked for."""
    check_apart(json=json, save_predictions=save_predictions)
    result = maps = None
    if json:
        result = OutputFile(json, "--json", "scores", inputs, _is_unsealed_result)
    if save_predictions:
        maps = OutputFile(save_predictions, "--save_predictions", "predictions", inputs)
    return result, maps


def _is_unsealed_result(path: Path) -> bool:
    """Version 0.2.0 ended a result with its version."""
    values = untouched_json(path) or {}
    return list(values.items())[-1:] == [("mtdepth_version", "0.2.0")]


def is_own_array(path: Path) -> bool:
    return is_sealed(path, "predictions")


def require_baseline(dataset: Dataset, flag: str) -> None:
    if any(sample.camera and not sample.camera.baseline_m for sample in dataset.samples):
        raise UserError(
            f"{flag} is a file of disparities, which have no metres in {dataset.root}: its camera "
            "is a lone one, with no baseline. Use the folder of depth PNGs that mtdepth predict "
            "writes, which --predictions reads."
        )


@contextlib.contextmanager
def saver(file: OutputFile | None, bench: Bench, size: tuple[int, int]) -> Iterator[Watcher | None]:
    """What keeps each frame's disparity. They appear as `file` if scoring succeeds.

    `size` is the network's. A folder's maps have its images' size, as `predict` gives them.
    """
    if file is None:
        yield None
        return
    samples = bench.dataset.samples
    if bench.is_folder and samples[0].camera:
        size = samples[0].camera.height, samples[0].camera.width

    def save(index: int, predicted: Predicted, frame: DepthFrame | None) -> None:
        assert predicted.disparity is not None
        to_test_rig = frame.truth.camera.depth_m(frame.depth_scale) if frame else 1.0
        maps[index] = resize_bilinear(predicted.disparity, *size) * to_test_rig

    with file.write() as partial:
        maps = np.lib.format.open_memmap(partial, "w+", np.float32, (len(samples), *size))
        yield save
        maps.flush()
