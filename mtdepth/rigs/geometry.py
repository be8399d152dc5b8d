"""The rectified camera of a rig, and the remapping of raw frames into it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera, RawCamera
from mtdepth.images import remap
from mtdepth.rigs.rig import Lens, Rig, Size, parallel_pose

FISHEYE_FIELD_DEGREES = 100  # along the longer side; a wider pinhole is mostly stretched edges
_PROBE = 401  # cells on each side of the grid on which the common view is sought
_UNDISTORT_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6
# OpenCV 4 has a name of its own for the form that takes criteria.
_undistort_pinhole: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)

Views = tuple[np.ndarray, ...]  # left and right, or a lone camera's one; RGB


@dataclass(frozen=True, eq=False)
class Rectification:
    rig: Rig
    camera: Camera
    raws: tuple[RawCamera, ...]  # each view's; none if frames stay as they are

    @classmethod
    def of(cls, rig: Rig, size: Size) -> Rectification | None:
        """None if the cameras share no view. The rig is one that `read_rigs` gave."""
        (fx, _, cx), (_, fy, cy), _ = rig.left.matrix.tolist()
        camera: Camera | None = None
        raws = _raw_cameras(rig, size)
        if _is_rectified(rig):
            across, down = (rig.right.matrix - rig.left.matrix)[:2, 2].round(3).tolist()
            # Crop to the pixels that both views have once their principal points coincide.
            width, cx = size[0] - math.ceil(abs(across)), cx + min(0, math.floor(across))
            height, cy = size[1] - math.ceil(abs(down)), cy + min(0, math.floor(down))
            camera = Camera(width, height, fx, fy, cx, cy, rig.baseline)
            if across == down == 0:
                return cls(rig, camera, ())
        else:
            camera = _common_view(raws, rig.baseline)
        if camera is None or not (1 < camera.cx < camera.width and 1 < camera.cy < camera.height):
            return None
        return cls(rig, replace(camera, raw=raws[0]), tuple(raws))

    def into(self, camera: Camera) -> Rectification | None:
        """The same frames as `camera`'s, which earlier ones have. None if that is another rig's.

        Two recordings of one rig differ by the row offset that each has corrected.
        """
        if not (self.camera.raw and camera.raw) and _same_view(self.camera, camera):
            return replace(self, camera=camera)
        own, left = _as_recorded(self.camera), _as_recorded(camera)
        if not (_same_lens(own, left) and _close([self.rig.baseline], [camera.baseline_m])):
            return None
        if not self.rig.baseline:
            return Rectification(self.rig, camera, (left,))
        rotation = np.reshape(left.rotation, (3, 3)) @ self.rig.pose[:3, :3].T
        right = _raw_camera(self.rig.right, left.size, rotation)
        return Rectification(self.rig, camera, (left, right))

    @cached_property
    def maps(self) -> list[np.ndarray]:
        """Each view's `source_pixels`. Those just outside the frame repeat its edge."""
        return [
            raw.source_pixels(self.camera).clip(0, np.array(raw.size, np.float32) - 1)
            for raw in self.raws
        ]

    def __call__(self, views: Views) -> Views:
        if not self.maps:
            return views
        return tuple(remap(view, pixels) for view, pixels in zip(views, self.maps, strict=True))


def _as_recorded(camera: Camera) -> RawCamera:
    return camera.raw or _raw_camera(Lens(camera.matrix), camera.size, np.eye(3))


def _same_view(first: Camera, second: Camera) -> bool:
    numbers = ([*camera.matrix.ravel(), camera.baseline_m] for camera in (first, second))
    return first.size == second.size and _close(*numbers)


def _same_lens(first: RawCamera, second: RawCamera) -> bool:
    """The first row of a rotation is the baseline's direction, which no correction changes."""
    numbers = (
        [*raw.matrix, *raw.rotation[:3], *raw.distortion, *[0.0] * (14 - len(raw.distortion))]
        for raw in (first, second)
    )
    return (first.size, first.model) == (second.size, second.model) and _close(*numbers)


def _close(first: list[float], second: list[float]) -> bool:
    """Whether they are equal but for the digits that a file was written with."""
    return np.allclose(first, second, rtol=1e-4, atol=1e-5)


def rectify_points(rig: Rig, size: Size, camera: Camera, points: np.ndarray) -> np.ndarray:
    """Where matches between raw frames, [N, 4] as left and right (x, y), lie once rectified."""
    views = []
    for raw, pixels in zip(_raw_cameras(rig, size), np.hsplit(points, 2), strict=True):
        undistort = cv2.fisheye.undistortPoints if raw.model == "fisheye" else _undistort_pinhole
        moved = undistort(
            np.ascontiguousarray(pixels[:, None]),
            np.reshape(raw.matrix, (3, 3)),
            np.array(raw.distortion),
            R=np.reshape(raw.rotation, (3, 3)),
            P=camera.matrix,
            criteria=_UNDISTORT_CRITERIA,
        )
        views.append(moved[:, 0])
    return np.nan_to_num(np.hstack(views), nan=-1e6).clip(-1e6, 1e6)


def _is_rectified(rig: Rig) -> bool:
    """Whether the views differ by no more than the baseline and a shift."""
    difference = rig.left.matrix - rig.right.matrix
    difference[:2, 2] = 0
    return bool(
        all(lens.model == "pinhole" and not lens.distortion.any() for lens in (rig.left, rig.right))
        and abs(difference).max() < 1e-3
        and np.allclose(rig.pose, parallel_pose(rig.baseline), atol=1e-6)
    )


def _rotations(rig: Rig, size: Size) -> tuple[np.ndarray, ...]:
    """From each camera's axes to the rectified ones."""
    if _is_rectified(rig):
        return np.eye(3), np.eye(3)
    # Only the rotations are taken: OpenCV's own choice of view leaves black slivers, and for a
    # fisheye it can have any focal length.
    rotation, translation = rig.pose[:3, :3].copy(), rig.pose[:3, 3:].copy()
    pinhole = rig.left.matrix, np.zeros(5)
    return cv2.stereoRectify(*pinhole, *pinhole, size, rotation, translation)[:2]


def _raw_cameras(rig: Rig, size: Size) -> list[RawCamera]:
    if not rig.baseline:
        return [_raw_camera(rig.left, size, np.eye(3))]
    sides = zip((rig.left, rig.right), _rotations(rig, size), strict=True)
    return [_raw_camera(lens, size, rotation) for lens, rotation in sides]


def _raw_camera(lens: Lens, size: Size, rotation: np.ndarray) -> RawCamera:
    parts = (tuple(part.ravel().tolist()) for part in (lens.matrix, lens.distortion, rotation))
    return RawCamera(*size, str(lens.model), *parts)


def _common_view(raws: list[RawCamera], baseline_m: float) -> Camera | None:
    """The widest camera of the frames' size, every pixel of which each raw camera sees."""
    size, (fx, *_), fy = np.array(raws[0].size), raws[0].matrix, raws[0].matrix[4]
    # Pixels become square, unless they are far from it, as in a squeezed side-by-side video.
    shape = size / (1, fy / fx if abs(fy / fx - 1) > 0.05 else 1)
    reach = shape / fx  # half of the probe's extent at depth 1: twice that of an ideal pinhole
    if any(raw.model == "fisheye" for raw in raws):
        reach *= min(1, math.tan(math.radians(FISHEYE_FIELD_DEGREES / 2)) / reach.max())
    middle = _PROBE // 2
    focal = middle / reach
    probe = Camera(_PROBE, _PROBE, focal[0], focal[1], middle, middle, baseline_m)
    seen = np.pad(np.all([_seen(raw, probe) for raw in raws], axis=0), 1).astype(np.uint8)
    # The probe's cells have the frames' shape, so the view is the largest square of them.
    clearance = cv2.distanceTransform(seen, cv2.DIST_C, 3)[1:-1, 1:-1]
    radius = float(clearance.max()) - 1.5  # half a cell inside the last cell that is seen
    if radius < 0.1 * middle:
        return None
    centres = np.argwhere(clearance == clearance.max())[:, ::-1] - middle
    centre = centres[np.argmin(np.hypot(*centres.T))]
    pixels_per_cell = size / (2 * radius)
    intrinsics = *(focal * pixels_per_cell), *((size - 1) / 2 - centre * pixels_per_cell)
    fx, fy, cx, cy = (round(float(value), 6) for value in intrinsics)
    return Camera(*raws[0].size, fx, fy, cx, cy, baseline_m)


def _seen(raw: RawCamera, view: Camera) -> np.ndarray:
    """Which pixels of `view` lie in the raw frame."""
    pixels = np.nan_to_num(raw.source_pixels(view), nan=-1).clip(-1e9, 1e9)
    inside = ((pixels >= 0) & (pixels <= np.subtract(raw.size, 1))).all(axis=-1)
    # Past the range that it was fitted on, a distortion polynomial folds back into the frame.
    (x_down, x_across), (y_down, y_across) = (np.gradient(pixels[..., i]) for i in (0, 1))
    return inside & (x_across > 0) & (x_across * y_down > x_down * y_across)
