"""The pictures that the figures are made of, each uint8 RGB at its image's size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from mtdepth.inference.model import Model, Prediction
from mtdepth.io.colors import color_disparity

NEAREST_M = 2.0
LARGEST_ERROR = 0.5
Panels = Mapping[str, np.ndarray]


def depth(depth_m: np.ndarray) -> np.ndarray:
    """Depth on one scale for every figure: bright at `NEAREST_M`, black where there is none."""
    inverse = np.divide(1, depth_m, out=np.zeros_like(depth_m), where=depth_m > 0)
    return color_disparity(_thicken(inverse), 1 / NEAREST_M)


def predicted_depth(model: Model, prediction: Prediction) -> np.ndarray:
    """Metres where they are known; otherwise as if the image were the training camera's."""
    assert model.camera and prediction.disparity_px is not None
    as_trained = model.camera.depth_m(prediction.disparity_px / prediction.image.shape[1])
    return as_trained if prediction.depth_m is None else prediction.depth_m


def error(predicted_m: np.ndarray, truth_m: np.ndarray) -> np.ndarray:
    """Relative error at the pixels that have truth: blue at 0, red at `LARGEST_ERROR`."""
    known = truth_m > 0
    errors = _thicken(np.where(known, abs(predicted_m - truth_m) / np.where(known, truth_m, 1), 0))
    colors = colormaps["turbo"](errors / LARGEST_ERROR, bytes=True)[..., :3]
    return colors * (errors > 0)[..., None]


def _thicken(sparse: np.ndarray) -> np.ndarray:
    return np.where(sparse > 0, sparse, cv2.dilate(sparse, np.ones((5, 3), np.uint8)))


def with_details(panels: Panels, difference: np.ndarray) -> Panels:
    """Box the region where two models differ most in each panel, and add it, enlarged, below."""
    height, width = difference.shape
    size = width // 4, height // 4
    means = cv2.boxFilter(difference.astype(np.float32), -1, size, anchor=(0, 0))
    x, y = cv2.minMaxLoc(means[: height - size[1], : width - size[0]])[3]
    stacked = {}
    for title, panel in panels.items():
        detail = cv2.resize(panel[y : y + size[1], x : x + size[0]], (width, height))
        boxed = cv2.rectangle(panel.copy(), (x, y), (x + size[0], y + size[1]), (255, 0, 0), 3)
        stacked[title] = np.vstack([boxed, detail])
    return stacked


def save_grid(path: Path, caption: str, rows: Sequence[Panels]) -> None:
    height, width = next(iter(rows[0].values())).shape[:2]
    inches = 4 * len(rows[0]), 4 * height / width * len(rows) + 0.7
    figure = Figure(inches, layout="constrained")
    figure.suptitle(caption)
    for index, (row, axes) in enumerate(
        zip(rows, figure.subplots(len(rows), len(rows[0]), squeeze=False), strict=True)
    ):
        for (title, picture), axis in zip(row.items(), axes, strict=True):
            axis.imshow(picture, interpolation="antialiased")
            axis.set_axis_off()
            axis.set_title("" if index else title, fontsize=10)
    figure.savefig(path, dpi=150)
