"""Pixels that do not show the scene: a black border, or what a user's mask.png covers.

A mask is bool [H, W], and True where the scene shows.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mtdepth.errors import UserError
from mtdepth.images import read_stored

BLACK = 6  # the brightest grey level of a border, which JPEG leaves a little above 0
MAX_TINT = 24  # and its brightest colour, which JPEG keeps less well
MAX_BORDER_SHARE = 0.75  # an upright video on a wide screen has 0.68; more is a night scene
SPECK_PX = 7  # JPEG's ringing is smaller than this
MIN_CONTACT = 0.25  # how much of the frame's edge a border lies along, over its shorter side
# A shadow fades out, and a border ends at once: so near to it, much of the scene is this bright.
STEP_PX, MIN_STEP = 3, 20
# A shadow's outline is ragged, and a border's is a plain curve: most of it lies within
# OUTLINE_TOLERANCE_PX of straight pieces that are long, in pixels and over the shorter side.
OUTLINE_TOLERANCE_PX = 1.5
LONG_PX, LONG_SHARE = 14, 0.1
MIN_PLAIN_SHARE = 0.65
MIN_SHARING, MIN_BLACK_SHARE = 4, 0.75  # how many images tell a shared border, and must have it


def without_border(image: np.ndarray) -> np.ndarray | None:
    """The mask of an RGB image with a black border, as undistortion or letterboxing leaves.

    None if it has no border.
    """
    if not has_black_edge(image):
        return None
    black = _is_black(image).view(np.uint8)
    _, regions = cv2.connectedComponents(cv2.medianBlur(black, SPECK_PX), connectivity=4)
    contact_px = np.bincount(_frame_edge(regions))
    border = np.zeros(image.shape[:2], bool)
    for number in 1 + np.flatnonzero(contact_px[1:] >= MIN_CONTACT * min(image.shape[:2])):
        region = regions == number
        is_untinted = np.median(image[region], axis=0).max() <= BLACK
        if is_untinted and _has_plain_outline(region) and _ends_at_once(region, image):
            border |= region
    if not 0 < border.mean() <= MAX_BORDER_SHARE:
        return None
    border |= _grown(border, SPECK_PX) & (black > 0)  # the thin tips that the median took
    return ~_grown(border, 1)  # its last pixel is a blend of black and the scene


def has_black_edge(image: np.ndarray) -> bool:
    """A quick test that nearly every image without a border fails."""
    black_px = np.count_nonzero(_is_black(_frame_edge(image)[None]))
    return bool(black_px >= MIN_CONTACT * min(image.shape[:2]))


def shared_border(images: Iterable[np.ndarray]) -> np.ndarray | None:
    """`without_border` for what is black in most of one camera's images, as no shadow is.

    It stops reading at the first image that cannot have one.
    """
    blacks: list[np.ndarray] = []
    for image in images:
        if not has_black_edge(image) or (blacks and image.shape[:2] != blacks[0].shape):
            return None
        blacks.append(_is_black(image))
    if len(blacks) < MIN_SHARING:
        return None
    stencil = np.full_like(image, 255)
    stencil[np.sum(blacks, 0, np.uint8) >= MIN_BLACK_SHARE * len(blacks)] = 0
    return without_border(stencil)


def _is_black(image: np.ndarray) -> np.ndarray:
    is_dark = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) <= BLACK
    return is_dark & (cv2.inRange(image, (0, 0, 0), (MAX_TINT, MAX_TINT, MAX_TINT)) > 0)


def _frame_edge(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _has_plain_outline(region: np.ndarray) -> bool:
    """Judged on the outline of the rest of the image, less what runs along the frame's edge."""
    height, width = region.shape
    long_px = max(LONG_PX, LONG_SHARE * min(height, width))
    outlines, _ = cv2.findContours((~region).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    plain_px = total_px = 0.0
    for outline in outlines:
        starts = cv2.approxPolyDP(outline, OUTLINE_TOLERANCE_PX, closed=True)[:, 0]
        ends = np.roll(starts, 1, axis=0)
        x, y = (starts + ends).T / 2
        inner = (x > 0) & (x < width - 1) & (y > 0) & (y < height - 1)
        lengths = np.linalg.norm(ends - starts, axis=1)[inner]
        plain_px += lengths[lengths >= long_px].sum()
        total_px += lengths.sum()
    return total_px > 0 and plain_px >= MIN_PLAIN_SHARE * total_px


def _ends_at_once(region: np.ndarray, image: np.ndarray) -> bool:
    ring = _grown(region, STEP_PX) & ~_grown(region, STEP_PX - 1)
    return bool(ring.any() and np.percentile(image[ring].max(1), 75) >= MIN_STEP)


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
