"""Pictures of a prediction. A model's colour scale is fixed, so frames can be compared."""

from __future__ import annotations

import functools
import math

import cv2
import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import ClassTable
from mtdepth.images import resize_bilinear, resize_nearest, to_network_size
from mtdepth.inference.prediction import Prediction
from mtdepth.io.colors import (
    COLORS,
    UNCERTAINTY_COLORS,
    color_disparity,
    color_uncertainty,
    depth_ticks,
    uncertainty_ticks,
)

WIDTHS = 480, 1024  # a preview's narrowest and widest
MAX_HEIGHT = 1024
LINE_PX = 22
_FONT = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_WHITE = 255, 255, 255


def preview(prediction: Prediction, card: ModelCard) -> np.ndarray:
    """From the top: the image, and its depth, uncertainty and labels, each over a scale or legend.

    Its size depends only on the image's size and the model, so that it can be a video frame.
    """
    height, width = prediction.image.shape[:2]
    shown = 2 * (int(np.clip(width, *WIDTHS)) // 2)
    size = int(np.clip(round(height * shown / width / 2) * 2, 2, MAX_HEIGHT)), shown
    image = to_network_size(prediction.image, *size)
    panels = [image]
    if prediction.disparity_px is not None and card.camera:
        panels += _depth(prediction, card, size)
    if prediction.uncertainty is not None:
        panels += _uncertainty(resize_bilinear(prediction.uncertainty, *size))
    if prediction.labels is not None and card.classes:
        colors = cv2.applyColorMap(
            resize_nearest(prediction.labels, *size), card.classes.palette[:, None]
        )
        panels += [cv2.addWeighted(colors, 0.75, image, 0.25, 0), _legend(shown, card.classes)]
    return np.vstack(panels)


def _depth(prediction: Prediction, card: ModelCard, size: tuple[int, int]) -> list[np.ndarray]:
    assert card.camera and prediction.disparity_px is not None
    camera, nearest_m = prediction.camera, card.camera.depth_m(card.recipe.max_disparity)
    largest = camera.depth_m(nearest_m) if camera else card.recipe.max_disparity
    largest_px = largest * prediction.image.shape[1]
    picture = color_disparity(resize_bilinear(prediction.disparity_px, *size), largest_px)
    title, ticks = "", [(place, f"{metres:g} m") for place, metres in depth_ticks(nearest_m)]
    if prediction.withheld:
        picture[:] = 0
        title, ticks = "no depth: unlike the training data", []
    elif not camera:
        title, ticks = "near to far, with no scale in metres", []
    return [picture, _scale(size[1], COLORS[::-1], title, ticks)]


def _uncertainty(values: np.ndarray) -> list[np.ndarray]:
    scale = _scale(values.shape[1], UNCERTAINTY_COLORS, "likely error", uncertainty_ticks())
    return [color_uncertainty(values), scale]


def _scale(
    width: int, colors: np.ndarray, title: str, ticks: list[tuple[float, str]]
) -> np.ndarray:
    strip = np.zeros((LINE_PX + 12, width, 3), np.uint8)
    strip[2:12] = colors[np.linspace(0, 255, width).astype(int), 0]
    _write(strip, title, 4, 12)
    for place, text in ticks:
        x = round(place * (width - 1))
        if x < width - 44:
            strip[2:18, x] = _WHITE
            _write(strip, text, x + 3, 12)
    return strip


@functools.lru_cache(8)
def _legend(width: int, classes: ClassTable) -> np.ndarray:
    names = [name[:24] for name in classes.names]
    cell = max(cv2.getTextSize(name, *_FONT, 1)[0][0] for name in names) + 26
    columns = max(1, width // cell)
    strip = np.zeros((LINE_PX * math.ceil(len(names) / columns), width, 3), np.uint8)
    for index, (name, color) in enumerate(zip(names, classes.colors, strict=True)):
        x, y = index % columns * cell, index // columns * LINE_PX
        strip[y + 5 : y + 17, x + 4 : x + 16] = color
        _write(strip, name, x + 20, y)
    return strip


def _write(strip: np.ndarray, text: str, x: int, y: int) -> None:
    cv2.putText(strip, text, (x, y + 16), *_FONT, _WHITE, 1, cv2.LINE_AA)
