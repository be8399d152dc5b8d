"""Coloured point clouds, in metres, on OpenCV's axes: x right, y down, z forward."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import GROUNDS, THINGS
from mtdepth.geometry.camera import Camera
from mtdepth.images import encode_depth
from mtdepth.inference.prediction import Prediction
from mtdepth.io.files import atomic

EDGE_RATIO = 1.12  # a larger spread of depth around one network pixel is a smeared edge
# A softer edge looks like a surface that is seen almost along the ray: at under these angles.
GRAZING, GRAZING_AT_THINGS = np.radians(6), np.radians(15)
HALO_PX, SLOPE_PX = 3, 8  # how far a thing's depth reaches and fades, in the network's pixels


def point_cloud(prediction: Prediction, card: ModelCard) -> np.ndarray:
    """A record array of x, y, z, red, green, blue and any uncertainty, without sky, edges and
    missing depth."""
    depth_m, camera = prediction.depth_m, prediction.camera
    assert depth_m is not None and camera
    keep = (encode_depth(depth_m) > 0) & ~_in_mid_air(depth_m, prediction.labels, camera, card)
    if prediction.labels is not None and card.classes and card.classes.sky is not None:
        keep &= prediction.labels != card.classes.sky
    (rows, columns), z = np.nonzero(keep), depth_m[keep]
    x, y = (columns - camera.cx) / camera.fx * z, (rows - camera.cy) / camera.fy * z
    fields = [(axis, "<f4") for axis in "xyz"] + [(c, "u1") for c in ("red", "green", "blue")]
    values = [x, y, z, *prediction.image[keep].T]
    if prediction.uncertainty is not None:
        fields.append(("uncertainty", "<f4"))
        values.append(prediction.uncertainty[keep])
    return np.rec.fromarrays(values, dtype=fields)


def _in_mid_air(
    depth_m: np.ndarray, labels: np.ndarray | None, camera: Camera, card: ModelCard
) -> np.ndarray:
    """The pixels of smeared edges, which would hang as streaks behind things."""
    assert card.camera
    network_pixel_px = camera.fx / card.camera.resized(card.recipe.width, card.recipe.height).fx

    def window(reach_px: float) -> np.ndarray:
        return np.ones((2 * max(1, round(reach_px * network_pixel_px)) + 1,) * 2, np.uint8)

    is_edge = cv2.dilate(depth_m, window(0.5)) > EDGE_RATIO * cv2.erode(depth_m, window(0.5))
    # The change of log depth for each radian is the cotangent of the angle to the ray.
    log_depth = np.log(np.maximum(depth_m, 1e-3))
    across = abs(cv2.Sobel(log_depth, cv2.CV_32F, 1, 0, scale=camera.fx / 8))
    if labels is None or not card.classes:  # the ground cannot be told, and is grazed from above
        return is_edge | (across > 1 / np.tan(GRAZING))
    down = cv2.Sobel(log_depth, cv2.CV_32F, 0, 1, scale=camera.fy / 8)
    is_thing = np.isin(labels, card.classes.indices(THINGS)).view(np.uint8)
    grounds = card.classes.indices(GROUNDS)
    may_be_ground = np.isin(labels, grounds) if grounds else is_thing == 0
    slope = np.where(may_be_ground, across, np.hypot(across, down))
    least_angle = np.where(cv2.dilate(is_thing, window(SLOPE_PX)), GRAZING_AT_THINGS, GRAZING)
    is_halo = cv2.dilate(is_thing, window(HALO_PX)) > is_thing
    front_m = cv2.erode(np.where(is_thing & (depth_m > 0), depth_m, np.inf), window(HALO_PX))
    trails = depth_m / EDGE_RATIO > front_m
    return np.where(is_thing, trails, is_edge | is_halo | (slope * np.tan(least_angle) > 1))


def write_cloud(path: Path, prediction: Prediction, card: ModelCard) -> None:
    from plyfile import PlyData, PlyElement

    vertices = PlyElement.describe(point_cloud(prediction, card), "vertex")
    with atomic(path) as partial:
        PlyData([vertices], comments=["metres; x right, y down, z forward"]).write(partial)
