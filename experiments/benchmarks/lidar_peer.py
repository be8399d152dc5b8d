"""The peer for scoring: each scan projected with a Python loop over its duplicate pixels."""

from __future__ import annotations

import collections
from pathlib import Path

import cv2
import numpy as np

from mtdepth.data.benchmark import CROPS
from mtdepth.geometry.camera import Camera
from mtdepth.metrics import depth_metrics


def depth_map(scan: Path, projection: np.ndarray, width: int, height: int) -> np.ndarray:
    points = np.fromfile(scan, np.float32).reshape(-1, 4)
    points = points[points[:, 0] >= 0]
    points[:, 3] = 1
    a, b, w = projection @ points.T
    column, row = np.round(a / w) - 1, np.round(b / w) - 1
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    pixels, forward = (row * width + column)[inside].astype(int), points[inside, 0]
    depth = np.zeros(height * width)
    depth[pixels] = forward
    for pixel, count in collections.Counter(pixels).items():
        if count > 1:
            depth[pixel] = forward[np.flatnonzero(pixels == pixel)].min()
    return depth.reshape(height, width)


def abs_rel(scan: Path, projection: np.ndarray, camera: Camera, disparity: np.ndarray) -> float:
    truth = depth_map(scan, projection, *camera.size)
    predicted = camera.depth_m(cv2.resize(disparity, camera.size)).clip(1e-3, 80)
    top, bottom, left, right = (np.repeat(camera.size[::-1], 2) * CROPS["garg"]).astype(int)
    truth, predicted = truth[top:bottom, left:right], predicted[top:bottom, left:right]
    valid = (truth > 1e-3) & (truth < 80)
    return depth_metrics(truth[valid], predicted[valid])["abs_rel"]
