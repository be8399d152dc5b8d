"""A frame's inverse depth, from its neighbours and the motions to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.motion.flow import View, match_pixels, pixel_rays
from mtdepth.motion.two_view import triangulate

TOLERANCE_PX, TOLERANCE_SHARE = 0.7, 0.05  # of a match's checks; the second is of its parallax
MIN_PARALLAX_PX = 1.0
AGREEMENT_SHARE, AGREEMENT_PX = 0.15, 0.3  # between the neighbours
SMOOTHING_PX = 15  # of the guess that one neighbour hands to the next
FLAT_LEVELS, FLAT_PX = 3, 9  # a window with so small a range of grey has nothing to match


class Neighbour(NamedTuple):
    view: View
    motion: np.ndarray  # from the frame to it


class _Measured(NamedTuple):
    inverse_depth: np.ndarray
    leverage_px: np.ndarray  # 0 where the match has failed a check


def inverse_depth_of(
    grey: np.ndarray,
    neighbours: Sequence[Neighbour],
    camera: Camera,
    typical: float,
    ground: np.ndarray | None,
) -> np.ndarray:
    """float32 [H, W], with 0 where there is no sure value. `typical` is a guess at its median."""
    guess = np.full(grey.shape, typical, np.float32)
    if ground is not None:
        guess = np.maximum(pixel_rays(camera) @ ground.astype(np.float32), 0.8 * guess)
    # Where all is one grey, the flow only repeats the guess. That is right on the ground alone.
    contrast = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((FLAT_PX, FLAT_PX), np.uint8))
    is_blind = (contrast < FLAT_LEVELS) & (guess <= typical)

    measured = [_measure(grey, neighbours[0], camera, guess)]
    known = (measured[0].leverage_px > 0).astype(np.float32)
    window = SMOOTHING_PX, SMOOTHING_PX
    total = cv2.blur(known * measured[0].inverse_depth, window)
    guess = (total + 0.02 * guess) / (cv2.blur(known, window) + 0.02)
    measured += [_measure(grey, neighbour, camera, guess) for neighbour in neighbours[1:]]
    return np.where(is_blind, np.float32(0), _fused(measured))


def _measure(
    grey: np.ndarray, neighbour: Neighbour, camera: Camera, guess: np.ndarray
) -> _Measured:
    matches = match_pixels(grey, neighbour.view, camera, neighbour.motion, guess)
    points = triangulate(neighbour.motion, pixel_rays(camera), matches.rays)
    leverage_px, off_line_px = points.leverage * camera.fx, points.off_line * camera.fx
    parallax_px = points.inverse_depth * leverage_px
    tolerance_px = TOLERANCE_PX + TOLERANCE_SHARE * abs(parallax_px)
    sure = (matches.doubt_px < tolerance_px) & (off_line_px < tolerance_px)
    return _Measured(points.inverse_depth, leverage_px * (sure & (parallax_px > -TOLERANCE_PX)))


def _fused(measured: Sequence[_Measured]) -> np.ndarray:
    """The mean by precision, where it has parallax and no neighbour contradicts it."""
    values, leverages_px = (np.stack(maps) for maps in zip(*measured, strict=True))
    weights = leverages_px**2
    mean = (weights * values).sum(axis=0) / (weights.sum(axis=0) + 1e-12)
    excess_px = (abs(values - mean) - AGREEMENT_SHARE * mean) * leverages_px
    sure = (excess_px.max(axis=0) < AGREEMENT_PX) & (
        mean * leverages_px.max(axis=0) > MIN_PARALLAX_PX
    )
    return np.where(sure, mean, np.float32(0))
