"""Finding the ground. A plane's product with a ray is the inverse depth along that ray, so the
plane points from the camera to the ground, and its length is one over the camera's height."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.motion.flow import MIN_SIDE_PX, View, match_pixels, pixel_rays
from mtdepth.motion.two_view import triangulate

# The patch of ground before the camera that is measured, in camera heights.
PATCH_HALF_WIDTH, PATCH_LENGTH = 1.3, 11.0
STEPS_OVER_HEIGHT = np.geomspace(0.02, 3, 64)  # that are tried
MIN_PIXELS = 150
MIN_CONTRAST = 1.5  # grey levels a pixel; flow is a guess where there is less
ON_PLANE = 0.04  # a point's distance from the plane, over the camera's height
MIN_SHARE_ON_PLANE = 0.5
MAX_CLIMB = np.sin(np.radians(6))  # a camera at a steady height travels along the ground
PITCHES = np.radians([0, 12, 24, 36, -12])  # looking down, that are tried in a depth map
MIN_SHARE_WITH_GROUND = 0.3  # of a recording's frames
STEADY_HEIGHT, STEADY_TILT = 0.07, np.radians(3)  # the ground's median change, in a recording


def find_ground(
    view: View, neighbour: View, camera: Camera, motion: np.ndarray
) -> np.ndarray | None:
    """The plane that the camera travels over, in the unit of `motion`, which is one long."""
    direction = motion[:3, :3].T @ motion[:3, 3]
    down = np.array([0, 1, 0]) - direction[1] * direction
    if np.linalg.norm(down) < 0.3:
        return None
    down /= np.linalg.norm(down)
    rays, patch = pixel_rays(camera), ground_patch(camera, down) & view.shown
    if patch.sum() < MIN_PIXELS:
        return None
    # Only the patch's rows are matched.
    top = max(0, min(int(patch.any(axis=1).argmax()), camera.height - MIN_SIDE_PX))
    guess = _best_aligning(view.grey, neighbour.grey, camera, motion, down, patch)
    lower = dataclasses.replace(camera, height=camera.height - top, cy=camera.cy - top)
    grey, rays, patch = view.grey[top:], rays[top:], patch[top:]
    neighbour = View(neighbour.grey[top:], neighbour.shown[top:])
    matches = match_pixels(grey, neighbour, lower, motion, rays @ guess.astype(np.float32))
    contrast = cv2.blur(abs(cv2.Sobel(grey, cv2.CV_32F, 0, 1, scale=1 / 8)), (5, 5))
    usable = patch & (matches.doubt_px < 0.7) & (contrast > MIN_CONTRAST)
    points = triangulate(motion, rays[usable], matches.rays[usable])
    sound = (points.off_line * camera.fx < 0.7) & (points.inverse_depth > 0)
    rays, inverse_depth = rays[usable][sound], points.inverse_depth[sound]
    plane = fit_plane(rays, inverse_depth, down)
    if plane is None or abs(plane @ direction) > MAX_CLIMB * np.linalg.norm(plane):
        return None
    # The direction of travel tells the ground's slope better than a short strip of it does.
    level = plane - (plane @ direction) * direction
    on_it = abs(rays @ plane / inverse_depth - 1) < ON_PLANE
    return level * np.median(inverse_depth[on_it] / (rays[on_it] @ level))


def ground_in(inverse_depth: np.ndarray, camera: Camera) -> np.ndarray | None:
    """The level plane that a map of inverse depth shows before the camera, if any."""
    rays = pixel_rays(camera)

    def fit(down: np.ndarray) -> np.ndarray | None:
        patch = ground_patch(camera, down) & (inverse_depth > 0)
        return fit_plane(rays[patch], inverse_depth[patch], down)

    for pitch in PITCHES:
        plane = fit(np.array([0, np.cos(pitch), np.sin(pitch)]))
        if plane is not None and plane[1] > np.linalg.norm(plane[[0, 2]]):  # it is no wall
            return fit(plane / np.linalg.norm(plane))
    return None


def is_often_level(planes: Sequence[np.ndarray | None]) -> bool:
    """Whether enough of some frames show a ground, at one tilt."""
    found = np.array([plane for plane in planes if plane is not None])
    if not len(found) or len(found) < MIN_SHARE_WITH_GROUND * len(planes):
        return False
    normals = found / np.linalg.norm(found, axis=1, keepdims=True)
    tilts = np.linalg.norm(normals - np.median(normals, axis=0), axis=1)
    return bool(np.median(tilts) < STEADY_TILT)


def steady_plane(planes: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """The usual one of some frames' planes in metres, if the camera keeps its height and tilt."""
    if not is_often_level(planes):
        return None
    found = np.array([plane for plane in planes if plane is not None])
    usual = np.median(found, axis=0)
    changes = abs(np.linalg.norm(found, axis=1) / np.linalg.norm(usual) - 1)
    return usual if np.median(changes) < STEADY_HEIGHT else None


def ground_patch(camera: Camera, down: np.ndarray) -> np.ndarray:
    """The mask of the ground that lies near, before the camera. `down` is one long."""
    rays = pixel_rays(camera)
    drop = rays @ down.astype(np.float32)
    return (drop > 1 / PATCH_LENGTH) & (abs(rays[..., 0]) < PATCH_HALF_WIDTH * drop)


def fit_plane(rays: np.ndarray, inverse_depth: np.ndarray, down: np.ndarray) -> np.ndarray | None:
    """The plane that most of the points lie on, if any. `down` is a guess at its normal."""
    if len(rays) < MIN_PIXELS:
        return None
    step = 1 + len(rays) // 2000
    rays, inverse_depth = rays[::step].astype(float), inverse_depth[::step]
    plane = down * np.median(inverse_depth / (rays @ down))
    for width in ON_PLANE * np.array([4, 2, 1, 1, 0.5, 0.5]):
        errors = rays @ plane / inverse_depth - 1
        weighted = rays.T / (1 + (errors / width) ** 2) ** 2
        plane = np.linalg.lstsq(weighted @ rays, weighted @ inverse_depth)[0]
    return plane if np.mean(abs(errors) < ON_PLANE) > MIN_SHARE_ON_PLANE else None


def _best_aligning(
    grey: np.ndarray,
    neighbour: np.ndarray,
    camera: Camera,
    motion: np.ndarray,
    down: np.ndarray,
    patch: np.ndarray,
) -> np.ndarray:
    """Of the planes that are square to `down`, the one under which the patch looks most alike."""
    rows, columns = np.nonzero(patch)
    step = 1 + len(rows) // 1000
    rows, columns = rows[::step], columns[::step]
    rays = pixel_rays(camera)[rows, columns]
    inverse_depths = np.outer(STEPS_OVER_HEIGHT, rays @ down)
    seen = rays @ (camera.matrix @ motion[:3, :3]).T
    seen = seen + inverse_depths[..., None] * (camera.matrix @ motion[:3, 3])
    places = (seen[..., :2] / np.maximum(seen[..., 2:], 1e-3)).astype(np.float32)
    own = _detail(grey)[rows, columns]
    others = cv2.remap(_detail(neighbour), places, None, cv2.INTER_LINEAR)
    likeness = others @ own / (np.linalg.norm(others, axis=1) + 1e-6)
    return down * STEPS_OVER_HEIGHT[likeness.argmax()]


def _detail(grey: np.ndarray) -> np.ndarray:
    """The texture, without noise or shading, and with no edge that outweighs the rest."""
    values = grey.astype(np.float32)
    return np.clip(cv2.blur(values, (3, 3)) - cv2.blur(values, (11, 11)), -8, 8)
