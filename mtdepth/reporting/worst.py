"""A model's worst frames, as pictures."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import matplotlib
import numpy as np

from mtdepth.data.samples import Dataset
from mtdepth.evaluation.depth_scorer import DepthFrame
from mtdepth.evaluation.predicted import Predicted
from mtdepth.images import resize_bilinear, shrink_to_width
from mtdepth.io.colors import color_disparity

COUNT = 3
MIN_SPACING = 5  # places in the list, so that one bad moment of a video is shown once
WIDTH_PX = 480
LARGEST_ERROR = 0.5  # at which the colours of errors and of uncertainty end
ERROR_COLORS, UNCERTAINTY_COLORS = "coolwarm", "viridis"


class Shown(NamedTuple):
    name: str
    abs_rel: float
    pictures: dict[str, np.ndarray]  # RGB, by title


class _Kept(NamedTuple):
    abs_rel: float
    place: int
    predicted: Predicted
    frame: DepthFrame


class WorstFrames:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._spacing = min(MIN_SPACING, len(dataset.samples) // (2 * COUNT))
        self._kept: list[_Kept] = []

    def add(self, index: int, predicted: Predicted, frame: DepthFrame) -> None:
        if not frame.metrics:
            return
        new = _Kept(frame.metrics["abs_rel"], index, predicted, frame)
        near = [old for old in self._kept if index - old.place < self._spacing]
        if all(old.abs_rel < new.abs_rel for old in near):
            others = [old for old in self._kept if index - old.place >= self._spacing]
            self._kept = sorted([*others, new], key=lambda kept: -kept.abs_rel)[:COUNT]

    def shown(self, nearest_m: float) -> list[Shown]:
        """The worst first. Depth's colours are brightest at `nearest_m`."""
        shown = []
        for abs_rel, index, predicted, frame in self._kept:
            name = self._dataset.samples[index].name
            image = shrink_to_width(self._dataset.read(name), WIDTH_PX)
            shown.append(Shown(name, abs_rel, _pictures(image, predicted, frame, nearest_m)))
        return shown


def _pictures(
    image: np.ndarray, predicted: Predicted, frame: DepthFrame, nearest_m: float
) -> dict[str, np.ndarray]:
    assert predicted.disparity is not None
    camera = frame.truth.camera
    rows = min(len(image), round(image.shape[1] * camera.height / camera.width))
    image = image[:rows]  # the truth may be only the top rows
    size = rows, image.shape[1]
    disparity = resize_bilinear(predicted.disparity, *size)
    pictures = {
        "Image": image,
        "Predicted depth": color_disparity(disparity, frame.depth_scale / nearest_m),
        "Error": _errors_over(image, frame),
    }
    if predicted.uncertainty is not None:
        places = resize_bilinear(predicted.uncertainty, *size) / LARGEST_ERROR
        pictures["Uncertainty"] = _colored(places, UNCERTAINTY_COLORS)
    return pictures


def _errors_over(image: np.ndarray, frame: DepthFrame) -> np.ndarray:
    """On the darkened image. Each scored pixel spreads a little, so that a LiDAR's points show."""
    sums = np.zeros((2, *frame.truth.camera.size[::-1]), np.float32)
    sums[0].put(frame.truth.pixels, frame.errors.clip(-LARGEST_ERROR, LARGEST_ERROR))
    sums[1].put(frame.truth.pixels, 1)
    size = image.shape[1], image.shape[0]
    errors, weights = (
        cv2.blur(cv2.resize(values, size, interpolation=cv2.INTER_AREA), (2, 2)) for values in sums
    )
    places = 0.5 + errors / np.maximum(weights, 1e-6) / (2 * LARGEST_ERROR)
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None] // 3
    return np.where(weights[..., None] > 1e-6, _colored(places, ERROR_COLORS), grey)


def _colored(places: np.ndarray, colors: str) -> np.ndarray:
    return matplotlib.colormaps[colors](places, bytes=True)[..., :3]
