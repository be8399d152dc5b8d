"""Coloured point clouds, in metres, on OpenCV's axes: x right, y down, z forward."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.images import encode_depth
from mtdepth.inference.prediction import Prediction
from mtdepth.io.files import atomic

EDGE_RATIO = 1.12  # a larger spread of depth around one network pixel is a smeared edge


def point_cloud(prediction: Prediction, card: ModelCard) -> np.ndarray:
    """A record array of x, y, z, red, green and blue, without sky, edges and missing depth."""
    depth_m, camera = prediction.depth_m, prediction.camera
    assert depth_m is not None and camera and card.camera
    network_pixel_px = camera.fx / card.camera.resized(card.recipe.width, card.recipe.height).fx
    window = np.ones((2 * max(1, round(network_pixel_px / 2)) + 1,) * 2, np.uint8)
    keep = cv2.dilate(depth_m, window) <= EDGE_RATIO * cv2.erode(depth_m, window)
    keep &= encode_depth(depth_m) > 0
    if prediction.labels is not None and card.classes and card.classes.sky is not None:
        keep &= prediction.labels != card.classes.sky
    (rows, columns), z = np.nonzero(keep), depth_m[keep]
    x, y = (columns - camera.cx) / camera.fx * z, (rows - camera.cy) / camera.fy * z
    fields = [(axis, "<f4") for axis in "xyz"] + [(c, "u1") for c in ("red", "green", "blue")]
    return np.rec.fromarrays([x, y, z, *prediction.image[keep].T], dtype=fields)


def write_cloud(path: Path, prediction: Prediction, card: ModelCard) -> None:
    from plyfile import PlyData, PlyElement

    vertices = PlyElement.describe(point_cloud(prediction, card), "vertex")
    with atomic(path) as partial:
        PlyData([vertices], comments=["metres; x right, y down, z forward"]).write(partial)
