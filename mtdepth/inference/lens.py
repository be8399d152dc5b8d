"""Showing the network an image from another lens, crop or mounting, as its own camera's."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.images import to_network_size
from mtdepth.inference.prediction import Arrays

MIN_COVERAGE = 0.2  # of the training camera's view, along each axis
ROW_MARGIN = 0.03  # of its height: rows this far outside its view take the nearest row's depth
FINE = 2  # the image is turned at this many times the network's size, which keeps it sharp
# How much depth changes, as a share, for part of the view and for a degree of pitch: measured on
# KITTI frames that were cropped and turned.
VIEW_ERROR, ERROR_A_DEGREE = 0.05, 0.09

Run = Callable[[np.ndarray], Arrays]


@dataclass(frozen=True)
class Lens:
    """How an image's camera differs from the training camera."""

    camera: Camera
    has_axis: bool  # whether its principal point is known. If not, the image is a central crop
    height_ratio: float = 1.0  # its height over the ground, over the training camera's
    turn_deg: float = 0.0  # how much further it looks down
    turn_doubt_deg: float = 0.0

    @property
    def added_error(self) -> float:
        """Beside the network's own. Things are seen at a wrong size by the ratio of the heights."""
        return math.hypot(VIEW_ERROR, ERROR_A_DEGREE * self.turn_doubt_deg, self.height_ratio - 1)


class Seen(NamedTuple):
    """Maps of an image that has been resized to the training camera's focal length."""

    outputs: Arrays
    disparity_factor: np.ndarray  # from the network's disparity to that of the image's camera
    inside: np.ndarray  # where the training camera's view reaches
    added_error: float


def covers_enough(camera: Camera, trained: Camera) -> bool:
    """Whether `camera` sees enough of what the network, with the camera `trained`, expects."""
    across = camera.width / camera.fx / (trained.width / trained.fx)
    down = camera.height / camera.fy / (trained.height / trained.fy)
    return min(across, down) >= MIN_COVERAGE


def as_trained(
    image: np.ndarray, lens: Lens, trained: Camera, run: Run, smooth: Collection[str]
) -> Seen:
    """The network's outputs for `image`, resampled to `trained`'s focal length and pitch.

    Missing columns are mirrored in and missing rows smeared, and a wider view is covered by tiles.
    Rows above and below the training camera's view are not, because the network reads depth from
    the row: they repeat the last row seen. It also takes the ground to lie at its own camera's
    height, so it sees the whole scene scaled by the ratio of the heights.
    """
    width = round(lens.camera.width * trained.fx / lens.camera.fx)
    height = round(lens.camera.height * trained.fy / lens.camera.fy)
    own = lens.camera.resized(width, height)
    left = max(0, trained.width - width) // 2
    cy = trained.cy if lens.has_axis else own.cy + (trained.height - height) // 2
    wide = dataclasses.replace(trained, width=max(width, trained.width), cx=own.cx + left, cy=cy)
    turn = cv2.Rodrigues(np.radians([-lens.turn_deg, 0, 0]))[0]
    outputs = _by_tiles(_canvas(image, own, wide, turn), trained.width, run, smooth)

    columns, rows, forward = _places(own, wide, turn)
    for name, values in outputs.items():
        method = cv2.INTER_LINEAR if name in smooth else cv2.INTER_NEAREST
        outputs[name] = cv2.remap(values, columns, rows, method, borderMode=cv2.BORDER_REPLICATE)
    factor = own.depth_m(1.0) / trained.depth_m(1.0) / lens.height_ratio * forward
    inside = abs(rows - rows.clip(0, trained.height - 1)) <= ROW_MARGIN * trained.height
    return Seen(outputs, factor, inside & (forward > 0), lens.added_error)


def _places(camera: Camera, other: Camera, turn: np.ndarray) -> list[np.ndarray]:
    """For each pixel of `camera`: its column and row in `other`, which shares its centre, and how
    deep a point lies for `other` that is 1 deep for `camera`."""
    homography = other.matrix @ turn @ np.linalg.inv(camera.matrix)
    rows, columns = np.indices((camera.height, camera.width))
    x, y, z = (a * columns + b * rows + c for a, b, c in homography)
    ahead = np.maximum(z, 1e-3)
    return [values.astype(np.float32) for values in (x / ahead, y / ahead, z)]


def _canvas(image: np.ndarray, own: Camera, wide: Camera, turn: np.ndarray) -> np.ndarray:
    """What the camera `wide` would see."""
    source = own.resized(FINE * own.width, FINE * own.height)
    columns, rows, _ = _places(wide.resized(FINE * wide.width, FINE * wide.height), source, turn.T)
    image = to_network_size(image, source.height, source.width)
    # Mirrored rows would show the network a ground that recedes downward.
    known_rows = rows.clip(0, source.height - 1)
    fine = cv2.remap(image, columns, known_rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    canvas = cv2.resize(fine, wide.size, interpolation=cv2.INTER_AREA)
    missing = (abs(rows - known_rows) > 1)[::FINE, ::FINE]
    canvas[missing] = cv2.blur(canvas, (wide.width // 5 | 1, 1))[missing]
    return canvas


def _by_tiles(canvas: np.ndarray, width: int, run: Run, smooth: Collection[str]) -> Arrays:
    """Tiles of the network's `width` overlap by half or more. The `smooth` outputs are blended."""
    spare = canvas.shape[1] - width
    starts = np.linspace(0, spare, 1 + math.ceil(spare / (width / 2))).round().astype(int)
    tiles = run(np.stack([canvas[:, start : start + width] for start in starts]))

    def placed(parts: Collection[np.ndarray]) -> np.ndarray:
        margins = [[(0, 0), (start, spare - start)] for start in starts]
        return np.stack([np.pad(*pair) for pair in zip(parts, margins, strict=True)])

    # Each tile counts most at its middle, where it sees the most context.
    weights = placed([np.bartlett(width + 2)[None, 1:-1].astype(np.float32)] * len(starts))
    outputs = {}
    for name, values in tiles.items():
        if name in smooth:
            outputs[name] = (placed(values) * weights).sum(0) / weights.sum(0)
        else:
            outputs[name] = np.take_along_axis(placed(values), weights.argmax(0)[None], 0)[0]
    return outputs
