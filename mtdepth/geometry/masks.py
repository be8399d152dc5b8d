"""Pixels that do not show the scene: a black border, or what a user's mask.png covers.

A mask is bool [H, W], and True where the scene shows.
"""

from __future__ import annotations

import base64
import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mtdepth.errors import UserError
from mtdepth.images import read_stored

BLACK = 4  # the brightest grey level of a border, which JPEG leaves a little above 0
MIN_CONTACT = 0.1  # how much of the frame's edge a border lies along, over its shorter side
MIN_STEP = 24  # grey levels just inside a border. A shadow fades out, and a border ends at once
STEP_PX = 2


def without_border(image: np.ndarray) -> np.ndarray | None:
    """The mask of an RGB image with a black border, as undistortion or letterboxing leaves.

    None if it has no border.
    """
    min_contact_px = MIN_CONTACT * min(image.shape[:2])
    if np.count_nonzero(_frame_edge(image).max(1) <= BLACK) < min_contact_px:
        return None
    black = cv2.inRange(image, (0, 0, 0), (BLACK, BLACK, BLACK))
    _, regions = cv2.connectedComponents(black, connectivity=4)
    contact_px = np.bincount(_frame_edge(regions))
    border = np.zeros(image.shape[:2], bool)
    for number in 1 + np.flatnonzero(contact_px[1:] >= min_contact_px):
        region = regions == number
        if _ends_at_once(region, image):
            border |= region
    if not border.any():
        return None
    return ~_grown(border, 1)  # its last pixel is a blend of black and the scene


def _frame_edge(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _ends_at_once(region: np.ndarray, image: np.ndarray) -> bool:
    ring = _grown(region, STEP_PX) & ~_grown(region, STEP_PX - 1)
    return bool(ring.any() and np.median(image[ring].max(1)) >= MIN_STEP)


def _grown(region: np.ndarray, radius_px: int) -> np.ndarray:
    return cv2.dilate(region.view(np.uint8), np.ones((2 * radius_px + 1,) * 2, np.uint8)) > 0


def both(mask: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    """Where two masks of one size both show the scene. None hides nothing."""
    if mask is None or other is None:
        return other if mask is None else mask
    return mask & other


def resized(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """A new pixel shows the scene only if every old one that it touches does."""
    if mask.shape == (height, width):
        return mask
    hidden = (~mask).astype(np.float32)
    return cv2.resize(hidden, (width, height), interpolation=cv2.INTER_AREA) < 1e-3


def read_mask(path: Path) -> np.ndarray:
    """A user's mask: white where the scene shows, and black where it does not."""
    values, colors = read_stored(path)
    brightness = values if colors is None else colors.max(2)
    assert brightness is not None
    mask = brightness > brightness.max() / 2  # so that 0 and 1 work as well as 0 and 255
    if mask.all():
        raise UserError(f"{path} hides nothing. Paint black what is not the scene, or remove it.")
    if mask.mean() < 0.5 and not mask[len(mask) // 2, mask.shape[1] // 2]:
        raise UserError(
            f"{path} hides {1 - mask.mean():.0%} of the image, its centre too, so it seems to be "
            "inverted. Make it white where the scene shows, and black elsewhere."
        )
    return mask


def to_text(mask: np.ndarray) -> str:
    """A PNG in base64, for a model's card."""
    file = io.BytesIO()
    Image.fromarray(mask).save(file, "png")
    return base64.b64encode(file.getvalue()).decode()


def from_text(text: str) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text)), formats=["png"]), bool)
