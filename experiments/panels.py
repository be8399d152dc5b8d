"""The pictures that the figures are made of, each at its image's size."""

from __future__ import annotations

import dataclasses

import cv2
import numpy as np
from matplotlib import colormaps

from mtdepth.demo.figures import DEPTH_TITLE, Panel, Row, Scale, depth_panel
from mtdepth.inference.model import Model, Prediction

NEAREST_M = 2.0
LARGEST_ERROR = 0.5
POINT = np.ones((5, 3), np.uint8)  # a lone LiDAR point is drawn this large, so that it shows
ERROR_COLORS = colormaps["turbo"]
ERROR_SCALE = Scale(
    "Relative error of depth (%)",
    tuple(map(tuple, ERROR_COLORS(np.arange(ERROR_COLORS.N), bytes=True)[:, :3].tolist())),
    (
        *((place, f"{100 * LARGEST_ERROR * place:.0f}") for place in (0, 0.2, 0.4, 0.6, 0.8)),
        (1, f"≥{100 * LARGEST_ERROR:.0f}"),
    ),
)


def depth(depth_m: np.ndarray, title: str = DEPTH_TITLE) -> Panel:
    """Depth on one scale for every figure: bright at `NEAREST_M`, black where there is none."""
    known = depth_m > 0
    nearest_neighbour_m = cv2.erode(np.where(known, depth_m, np.inf), POINT)
    return depth_panel(np.where(known, depth_m, nearest_neighbour_m), NEAREST_M, title)


def predicted_depth(model: Model, prediction: Prediction) -> np.ndarray:
    """Metres where they are known; otherwise as if the image were the training camera's."""
    assert model.camera and prediction.disparity_px is not None
    as_trained = model.camera.depth_m(prediction.disparity_px / prediction.image.shape[1])
    return as_trained if prediction.depth_m is None else prediction.depth_m


def error(predicted_m: np.ndarray, truth_m: np.ndarray) -> Panel:
    """Relative error on `ERROR_SCALE`, and black where there is no truth."""
    known = truth_m > 0
    errors = np.divide(abs(predicted_m - truth_m), truth_m, out=np.zeros(known.shape), where=known)
    errors = np.where(known, errors, cv2.dilate(errors, POINT))
    colors = ERROR_COLORS(errors / LARGEST_ERROR, bytes=True)[..., :3]
    return Panel(colors * cv2.dilate(known.astype(np.uint8), POINT)[..., None], ERROR_SCALE)


def with_details(row: Row, difference: np.ndarray) -> Row:
    """Box the region where two models differ most in each panel, and add it, enlarged, below."""
    height, width = difference.shape
    size = width // 4, height // 4
    means = cv2.boxFilter(difference.astype(np.float32), -1, size, anchor=(0, 0))
    x, y = cv2.minMaxLoc(means[: height - size[1], : width - size[0]])[3]
    stacked = {}
    for title, panel in row.items():
        region = panel.pixels[y : y + size[1], x : x + size[0]]
        # Blending would make colours that the legend does not have.
        detail = cv2.resize(region, (width, height), interpolation=cv2.INTER_NEAREST)
        boxed = panel.pixels.copy()
        cv2.rectangle(boxed, (x, y), (x + size[0], y + size[1]), (255, 0, 0), 3)
        cv2.rectangle(detail, (0, 0), (width - 1, height - 1), (255, 0, 0), 7)
        stacked[title] = dataclasses.replace(panel, pixels=np.vstack([boxed, detail]))
    return stacked
