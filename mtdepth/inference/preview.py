"""Pictures of a prediction. A model's colour scale is fixed, so frames can be compared."""

from __future__ import annotations

import math

import cv2
import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import ClassTable
from mtdepth.images import resize_bilinear, resize_nearest, to_network_size
from mtdepth.inference.prediction import Prediction
from mtdepth.io.colors import COLORS, color_disparity, depth_ticks

WIDTHS = 480, 1024  # a preview's narrowest and widest
MAX_HEIGHT = 1024
LINE_PX = 22
_FONT = cv2.FONT_HERSHEY_SIMPLEX, 0.45
_WHITE = 255, 255, 255


def preview(prediction: Prediction, card: ModelCard) -> np.ndarray:
    """The image, its depth over a scale in metres, and its labels over a legend, top to bottom.

    Its size depends only on the image's size and the model, so that it can be a video frame.
    """
    height, width = prediction.image.shape[:2]
    shown = 2 * (int(np.clip(width, *WIDTHS)) // 2)
    size = int(np.clip(round(height * shown / width / 2) * 2, 2, MAX_HEIGHT)), shown
    image = to_network_size(prediction.image, *size)
    panels = [image]
    if prediction.disparity_px is not None and card.camera:
        camera, nearest_m = prediction.camera, card.camera.depth_m(card.recipe.max_disparity)
        largest = camera.depth_m(nearest_m) if camera else card.recipe.max_disparity
        panels.append(
            color_disparity(resize_bilinear(prediction.disparity_px, *size), largest * width)
        )
        panels.append(_scale(shown, nearest_m if camera else None))
    if prediction.labels is not None and card.classes:
        colors = cv2.applyColorMap(
            resize_nearest(prediction.labels, *size), card.classes.palette[:, None]
        )
        panels += [cv2.addWeighted(colors, 0.75, image, 0.25, 0), _legend(shown, card.classes)]
    return np.vstack(panels)


def _scale(width: int, nearest_m: float | None) -> np.ndarray:
    strip = np.zeros((LINE_PX + 12, width, 3), np.uint8)
    strip[2:12] = COLORS[np.linspace(255, 0, width).astype(int), 0]
    if nearest_m is None:
        _write(strip, "near to far, with no scale in metres", 4, 12)
        return strip
    for place, metres in depth_ticks(nearest_m):
        x = round(place * (width - 1))
        if x < width - 44:
            strip[2:18, x] = _WHITE
            _write(strip, f"{metres:g} m", x + 3, 12)
    return strip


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
