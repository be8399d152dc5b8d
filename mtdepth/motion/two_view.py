"""The geometry of one scene seen from two places.

A *ray* is a pixel as (x, y, 1) on its camera's axes: right, down, forward. A *motion* is the 4x4
matrix from the first view's axes to the second's. A point on a ray at inverse depth q is then seen
along `rotation @ ray + q * translation`. Errors are in units of the focal length.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera

_REFINING_ROUNDS = 8
_CLOSE = 0.3  # of the tolerance
_FLAT_SHARE = 0.5  # of the matches, on one plane
_TIE = 0.95  # of the best fit


class Triangulated(NamedTuple):
    inverse_depth: np.ndarray
    off_line: np.ndarray  # how far the match is from where any depth could put it
    leverage: np.ndarray  # how far the match moves for each unit of inverse depth


def rays_of(points_px: np.ndarray, camera: Camera) -> np.ndarray:
    """[..., 2] pixels as [..., 3] rays."""
    rays = np.ones((*points_px.shape[:-1], 3), points_px.dtype)
    rays[..., 0] = (points_px[..., 0] - camera.cx) / camera.fx
    rays[..., 1] = (points_px[..., 1] - camera.cy) / camera.fy
    return rays


def as_motion(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = rotation, translation.ravel()
    return motion


def best_rotation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The rotation that brings the vectors `first`, [N, 3], nearest to `second`."""
    left, _, right = np.linalg.svd(second.T @ first)
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def parallax(first: np.ndarray, second: np.ndarray) -> float:
    """The median angle between matching rays that no turn of the camera explains."""
    first, second = (rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (first, second))
    weights = np.ones((len(first), 1))
    for _ in range(3):
        angles = np.linalg.norm(first @ best_rotation(first * weights, second).T - second, axis=1)
        typical = float(np.median(angles))
        weights = 1 / (1 + (angles[:, None] / (2 * typical + 1e-9)) ** 2)
    return typical


def find_motion(
    first: np.ndarray, second: np.ndarray, tolerance: float, last: np.ndarray | None = None
) -> np.ndarray | None:
    """The motion, one unit long, that fits the matching rays best. `last` is a guess at it.

    Two motions explain a flat scene, such as a floor, equally well. The one that turns less wins.
    """
    points = first[:, :2].copy(), second[:, :2].copy()
    guesses = [*_for_any_scene(*points, tolerance), *_for_a_flat_scene(*points, tolerance)]
    guesses += [] if last is None else [last]
    motions = [_refined(guess, first, second, tolerance) for guess in guesses]
    fits = [_fit(motion, first, second, tolerance) for motion in motions]
    best = [motion for motion, fit in zip(motions, fits, strict=True) if fit >= _TIE * max(fits)]
    return max(best, key=np.trace, default=None)


def _fit(motion: np.ndarray, first: np.ndarray, second: np.ndarray, tolerance: float) -> float:
    """It rewards close fits: a wrong motion can fit both the street and its traffic roughly."""
    closeness = 1 / (1 + (triangulate(motion, first, second).off_line / (_CLOSE * tolerance)) ** 2)
    return float(closeness[agreeing(motion, first, second, tolerance)].sum())


def agreeing(
    motion: np.ndarray, first: np.ndarray, second: np.ndarray, tolerance: float
) -> np.ndarray:
    """Which matches the motion explains, with a point that is not behind the camera."""
    found = triangulate(motion, first, second)
    return (found.off_line < tolerance) & (found.inverse_depth * found.leverage > -tolerance)


def _for_any_scene(first: np.ndarray, second: np.ndarray, tolerance: float) -> list[np.ndarray]:
    essential, agree = cv2.findEssentialMat(
        first, second, np.eye(3), cv2.USAC_DEFAULT, 0.999, tolerance
    )
    if essential is None or essential.shape != (3, 3):
        return []
    _, rotation, translation, _, _ = cv2.recoverPose(
        essential, first, second, np.eye(3), distanceThresh=1e4, mask=agree
    )
    return [as_motion(rotation, translation)]


def _for_a_flat_scene(first: np.ndarray, second: np.ndarray, tolerance: float) -> list[np.ndarray]:
    homography, agree = cv2.findHomography(first, second, cv2.RANSAC, 2 * tolerance, maxIters=50)
    if homography is None or agree.mean() < _FLAT_SHARE:
        return []
    _, rotations, shifts, normals = cv2.decomposeHomographyMat(homography, np.eye(3))
    middle = np.append(first.mean(axis=0), 1)
    return [
        as_motion(rotation, shift / np.linalg.norm(shift))
        for rotation, shift, normal in zip(rotations, shifts, normals, strict=True)
        if middle @ normal > 0
    ]


def _refined(
    motion: np.ndarray, first: np.ndarray, second: np.ndarray, tolerance: float
) -> np.ndarray:
    """Gauss-Newton steps that put the matches nearer to their lines, and heed ever fewer."""
    rotation, direction = motion[:3, :3], motion[:3, 3]
    for noise in np.geomspace(tolerance, _CLOSE * tolerance, _REFINING_ROUNDS):
        turned = first @ rotation.T
        lines = np.cross(direction, turned)
        scale = 1 / (np.hypot(lines[:, 0], lines[:, 1]) + 1e-3)
        errors = (lines * second).sum(1) * scale
        sideways = np.linalg.svd(direction[None])[2][1:]
        by_turn = np.cross(turned, np.cross(second, direction))
        by_direction = np.cross(turned, second) @ sideways.T
        slopes = np.hstack([by_turn, by_direction]) * scale[:, None]
        weighted = slopes.T / (1 + (errors / noise) ** 2) ** 2
        change = np.linalg.solve(weighted @ slopes + 1e-9 * np.eye(5), -weighted @ errors)
        rotation = cv2.Rodrigues(change[:3])[0] @ rotation
        direction = direction + change[3:] @ sideways
        direction /= np.linalg.norm(direction)
    return as_motion(rotation, direction)


def triangulate(motion: np.ndarray, first: np.ndarray, second: np.ndarray) -> Triangulated:
    """Each match's inverse depth in the first view. The rays are [..., 3]."""
    motion = motion.astype(first.dtype)
    turned, (across, down, ahead) = first @ motion[:3, :3].T, motion[:3, 3]
    x, y, z = second[..., 0], second[..., 1], turned[..., 2]
    line_x, line_y = across - x * ahead, down - y * ahead
    shift_x, shift_y = x * z - turned[..., 0], y * z - turned[..., 1]
    length = np.sqrt(line_x * line_x + line_y * line_y) + 1e-9
    inverse_depth = (line_x * shift_x + line_y * shift_y) / (length * length)
    nearness = 1 / np.maximum(z + inverse_depth * ahead, 0.1)
    off_line = abs(line_x * shift_y - line_y * shift_x) / length * nearness
    return Triangulated(inverse_depth, off_line, length * nearness)
