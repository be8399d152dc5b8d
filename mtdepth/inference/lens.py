"""Showing the network an image from another lens, or a crop, at the training camera's scale."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.images import to_network_size
from mtdepth.inference.backends import Arrays

MIN_COVERAGE = 0.2  # of the training camera's view, along each axis
ROW_MARGIN = 0.03  # of its height: rows this far outside its view take the nearest row's depth


def covers_enough(camera: Camera, trained: Camera) -> bool:
    """Whether `camera` sees enough of what the network, with the camera `trained`, expects."""
    across = camera.width / camera.fx / (trained.width / trained.fx)
    down = camera.height / camera.fy / (trained.height / trained.fy)
    return min(across, down) >= MIN_COVERAGE


def at_training_scale(
    image: np.ndarray,
    camera: Camera,
    trained: Camera,
    run: Callable[[np.ndarray], Arrays],
    align_axes: bool,
    smooth: Collection[str],
) -> tuple[Arrays, np.ndarray]:
    """The network's outputs for `image` resampled to `trained`'s focal length, at that scale.

    The image's centre, or with `align_axes` its principal point, goes where the training camera's
    is. Missing columns are mirrored in and missing rows smeared; a wider view is covered by
    overlapping tiles, which are blended for the `smooth` outputs. Rows above and below the training
    camera's view are not, because the network reads depth from the row: they repeat the last row
    seen, and the second result, a mask of the rows, leaves them out.
    """
    width = round(camera.width * trained.fx / camera.fx)
    height = round(camera.height * trained.fy / camera.fy)
    scaled = to_network_size(image, height, width)
    top = (trained.height - height) // 2
    if align_axes:
        top = round(trained.cy - camera.resized(width, height).cy)
    left = max(0, trained.width - width) // 2
    canvas_width = max(width, trained.width)
    rows = np.arange(trained.height) - top
    canvas = scaled[rows.clip(0, height - 1)]
    canvas = np.pad(canvas, [(0, 0), (left, canvas_width - width - left), (0, 0)], "symmetric")
    # Mirrored rows would show the network a ground that recedes downward.
    missing = (rows < 0) | (rows >= height)
    canvas[missing] = cv2.blur(canvas, (trained.width // 5 | 1, 1))[missing]
    count = 1 + math.ceil((canvas_width - trained.width) / (trained.width / 2))
    starts = np.linspace(0, canvas_width - trained.width, count).round().astype(int)
    tiles = run(np.stack([canvas[:, start : start + trained.width] for start in starts]))

    # Each tile counts most at its middle, where it sees the most context.
    weights = np.zeros((count, 1, canvas_width), np.float32)
    for weight, start in zip(weights, starts, strict=True):
        weight[0, start : start + trained.width] = np.bartlett(trained.width + 2)[1:-1]
    rows = np.arange(height) + top
    seen = rows.clip(0, trained.height - 1)
    outputs = {}
    for name, values in tiles.items():
        margins = [[(0, 0), (start, canvas_width - trained.width - start)] for start in starts]
        placed = np.stack([np.pad(*pair) for pair in zip(values, margins, strict=True)])
        if name in smooth:
            whole = (placed * weights).sum(0) / weights.sum(0)
        else:
            whole = np.take_along_axis(placed, weights.argmax(0)[None], 0)[0]
        outputs[name] = whole[seen, left : left + width]
    return outputs, abs(rows - seen) <= ROW_MARGIN * trained.height
