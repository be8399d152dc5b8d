"""Matching every pixel of a frame in a neighbouring frame, by optical flow."""

from __future__ import annotations

import functools
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.motion.two_view import rays_of

MATCHING_SIDE_PX = 640  # the longer one
PATCH_PX = 8
MIN_SIDE_PX = 4 * PATCH_PX  # OpenCV's flow fails on smaller images


class View(NamedTuple):
    grey: np.ndarray
    shown: np.ndarray  # the mask: where the scene shows


class Matches(NamedTuple):
    rays: np.ndarray  # [H, W, 3]: where the neighbour sees each pixel
    doubt_px: np.ndarray  # [H, W]: how far from its pixel the flow back ends


def matching_camera(camera: Camera, width: int = 0) -> Camera:
    """The camera at the size at which its frames are matched: `width`, if that is larger."""
    factor = min(1.0, max(MATCHING_SIDE_PX / max(camera.size), width / camera.width))
    return camera.resized(*(max(MIN_SIDE_PX, round(side * factor)) for side in camera.size))


@functools.lru_cache(8)
def pixel_grid(width: int, height: int) -> np.ndarray:
    """float32 [H, W, 2]: each pixel's own (x, y)."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


@functools.lru_cache(8)
def pixel_rays(camera: Camera) -> np.ndarray:
    return rays_of(pixel_grid(*camera.size), camera)


def match_pixels(
    grey: np.ndarray, neighbour: View, camera: Camera, motion: np.ndarray, guess: np.ndarray
) -> Matches:
    """The neighbour is first warped by a `guess` at the inverse depth, so little flow is left."""
    projection = camera.matrix @ motion[:3]
    seen = cv2.transform(np.dstack([pixel_rays(camera), guess]), projection)
    expected = seen[..., :2] / np.maximum(seen[..., 2:], 1e-3)
    warped = sampled(neighbour.grey, expected)
    flow = _flow(grey, warped)
    places = pixel_grid(*camera.size) + flow
    doubt_px = cv2.magnitude(*cv2.split(flow + sampled(_flow(warped, grey), places)))
    found = sampled(expected, places)
    last = camera.width - 1, camera.height - 1
    is_shown = cv2.remap(neighbour.shown.view(np.uint8), found, None, cv2.INTER_NEAREST)
    doubt_px[(is_shown & cv2.inRange(places, (0, 0), last)) == 0] = np.inf
    return Matches(rays_of(found, camera), doubt_px)


def sampled(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(values, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _flow(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(0)
    search.setPatchSize(PATCH_PX)
    search.setGradientDescentIterations(10)
    search.setVariationalRefinementIterations(0)  # it takes half the time, and gains little
    return search.calc(source, target, None)  # type: ignore[call-overload]
