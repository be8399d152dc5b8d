"""Frames made from a training frame: some that should still get depth, and some that should not.

Images are uint8 RGB [H, W, 3].
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator


def moved(image: np.ndarray, random: Generator) -> np.ndarray:
    """The same scene from a slightly different camera."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0, random.uniform(0.8, 1.3))
    matrix[:, 2] += random.uniform(-1, 1, 2) * [0.2 * width, 0.08 * height]
    image = cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    if random.random() < 0.4:
        image = _in_a_border(image, random)
    return cv2.flip(image, 1) if random.random() < 0.5 else image


def strange(image: np.ndarray, number: int, random: Generator) -> np.ndarray:
    """A frame without the scene's layout. Consecutive numbers give each kind in turn."""
    image = _STRANGE[number % len(_STRANGE)](image, random)
    return in_other_light(image, random) if random.random() < 0.5 else image


def in_other_light(image: np.ndarray, random: Generator) -> np.ndarray:
    """The same scene on another day."""
    colors = image.astype(np.float32) / 255
    grey = colors.mean(axis=2, keepdims=True)
    colors = (grey + (colors - grey) * random.uniform(0, 1.6)).clip(0, 1)
    colors = colors ** random.uniform(0.7, 1.5) * random.uniform(0.8, 1.2, 3).astype(np.float32)
    brightness = 2 ** random.uniform(-2, 0.4)
    haze = max(0, 1 - brightness) * random.uniform(0, 0.7) if random.random() < 0.4 else 0
    colors = colors * brightness + haze
    if random.random() < 0.3:
        colors = cv2.GaussianBlur(colors, (0, 0), random.uniform(0.3, 1))
    noise = random.uniform(0, 3) * random.standard_normal(image.shape, np.float32)
    return _as_pixels(255 * colors + noise)


def _in_a_border(image: np.ndarray, random: Generator) -> np.ndarray:
    """A black one, as a lens hood or a letterbox leaves it."""
    height, width = image.shape[:2]
    across, down = abs(np.linspace(-1, 1, width)), abs(np.linspace(-1, 1, height))[:, None]
    squareness = random.choice([2, 20])
    reach_across, reach_down = random.uniform(0.8, 1.2, 2)
    inside = (across / reach_across) ** squareness + (down / reach_down) ** squareness < 1
    return image * inside[..., None]


def _upside_down(image: np.ndarray, random: Generator) -> np.ndarray:
    return cv2.flip(image, int(random.choice([0, -1])))


def _on_its_side(image: np.ndarray, random: Generator) -> np.ndarray:
    height, width = image.shape[:2]
    left = random.integers(max(1, width - height))
    turned = np.rot90(image[:, left : left + height], random.choice([1, 3]))
    return cv2.resize(np.ascontiguousarray(turned), (width, height))


def _turned_detail(image: np.ndarray, random: Generator) -> np.ndarray:
    height, width = image.shape[:2]
    centre = random.uniform(0.1, 0.9) * width, random.uniform(0.2, 0.8) * height
    matrix = cv2.getRotationMatrix2D(centre, random.uniform(40, 320), 1 / random.uniform(0.1, 0.35))
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def _shapes(image: np.ndarray, random: Generator) -> np.ndarray:
    """Flat shapes that hide each other, as things in any other world do."""
    height, width = image.shape[:2]
    canvas = np.full_like(image, random.integers(0, 256, 3))
    for _ in range(random.integers(5, 80)):
        spread = random.normal(0, height * random.uniform(0.05, 0.5), (4, 2))
        corners = (random.random(2) * [width, height] + spread).astype(np.int32)
        cv2.fillConvexPoly(canvas, cv2.convexHull(corners), _color(random).tolist(), cv2.LINE_AA)
    return canvas


def _blank_or_noise(image: np.ndarray, random: Generator) -> np.ndarray:
    height, width = image.shape[:2]
    grain_px, strength = 2 ** random.integers(5), random.choice([0, 0, 5, 20, 70])
    noise = random.normal(0, strength, (height // grain_px, width // grain_px, 3))
    return cv2.resize(_as_pixels(_color(random) + noise), (width, height))


def _color(random: Generator) -> np.ndarray:
    return random.uniform(-20, 275) + random.normal(0, 25, 3)


def _as_pixels(values: np.ndarray) -> np.ndarray:
    return values.clip(0, 255).astype(np.uint8)


_STRANGE = _upside_down, _on_its_side, _turned_detail, _upside_down, _shapes, _blank_or_noise
