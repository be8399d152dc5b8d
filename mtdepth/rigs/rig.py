"""Two cameras and the pose between them, as a calibration states them, in OpenCV's terms.

A lone camera is a rig with the same lens on both sides and no baseline.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mtdepth.errors import UserError
from mtdepth.geometry.camera import DISTORTION_COUNTS
from mtdepth.rigs.documents import Document, plain

Size = tuple[int, int]  # width, height

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
MAX_SHRINK = 8
COEFFICIENT_COUNTS = DISTORTION_COUNTS["pinhole"]  # a fisheye's 4 is among them
LENS_MODELS = {
    "pinhole": ("pinhole", "plumbbob", "rationalpolynomial", "radtan", "radialtangential", "none"),
    "fisheye": (
        "fisheye",
        "equidistant",
        "equi",
        "kannalabrandt",
        "kannalabrandt4",
        "kannalabrandt8",
    ),
}


@dataclass(frozen=True, eq=False)
class Lens:
    matrix: np.ndarray  # 3x3, in pixels
    distortion: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(5))
    model: str | None = "pinhole"  # or "fisheye"; None where the file does not say

    def shifted(self, across_px: float, down_px: float) -> Lens:
        """The lens with its principal point moved, as by a crop."""
        matrix = self.matrix.copy()
        matrix[:2, 2] += across_px, down_px
        return replace(self, matrix=matrix)

    def scaled(self, factor: float) -> Lens:
        """The lens of its images after a resize. Pixel centres are at integers."""
        resize = camera_matrix(factor, factor, (factor - 1) / 2, (factor - 1) / 2)
        return replace(self, matrix=resize @ self.matrix)


@dataclass(frozen=True, eq=False)
class Rig:
    left: Lens
    right: Lens
    pose: np.ndarray  # 4x4, from the left camera's coordinates to the right camera's
    unit: str | None  # of the pose's translation; None where the format states none
    sizes: tuple[np.ndarray, ...] = ()  # each (width, height) that the files state
    remark: str = ""  # an assumption that the user should hear of
    listed_right_first: bool = False  # in the files, by the pose that they give
    shrunk_by: int = 1  # the calibrated size over the frames'; the lenses are for the frames'
    why_not_stereo: str = ""  # for a lone camera: the refusal, where a pair is needed

    @classmethod
    def lone(cls, lens: Lens, sizes: Sequence[np.ndarray], why_not_stereo: str) -> Rig:
        return cls(lens, lens, np.eye(4), "m", tuple(sizes), why_not_stereo=why_not_stereo)

    @property
    def baseline(self) -> float:
        return float(np.linalg.norm(self.pose[:3, 3]))

    def remarked(self, remark: str) -> Rig:
        return replace(self, remark=f"{self.remark} {remark}".strip())


def shrink_factor(calibrated: Sequence[float] | np.ndarray, size: Size) -> int | None:
    """n if frames of `size` are 1/n of the `calibrated` size, rounded either way. Else None."""
    for factor in range(1, MAX_SHRINK + 1):
        if (abs(np.multiply(size, factor) - calibrated) < factor).all():
            return factor
    return None


def camera_matrix(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)


def parallel_pose(baseline: float) -> np.ndarray:
    """The pose of a pair that is already rectified."""
    pose = np.eye(4)
    pose[0, 3] = -baseline
    return pose


def rigid_pose(rotation: np.ndarray, translation: np.ndarray, source: object) -> np.ndarray:
    """A 4x4 pose from a rotation matrix or a Rodrigues vector, made exactly orthonormal."""
    if rotation.size == 9:
        matrix = rotation.reshape(3, 3)
        if abs(matrix @ matrix.T - np.eye(3)).max() > 0.01 or np.linalg.det(matrix) < 0:
            raise UserError(f"{source} does not hold a rotation matrix. Check it for a typo.")
        rotation = cv2.Rodrigues(matrix)[0]
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(rotation)[0], translation
    return pose


def read_matrix(document: Document, section: str) -> np.ndarray:
    """The camera matrix of a section with the entries fx, fy, cx and cy."""
    return camera_matrix(*(document.number(f"{section}.{key}") for key in ("fx", "fy", "cx", "cy")))


def read_pose(document: Document, key: str) -> np.ndarray:
    """The entry's 3x4 or 4x4 matrix as a pose."""
    matrix = document.numbers(key, 12, 16).reshape(-1, 4)
    return rigid_pose(matrix[:3, :3], matrix[:3, 3], f"{document.path}: {key}")


def lens_model(document: Document, key: str) -> str:
    """Our name for the distortion model that the entry names."""
    name = document.text(key)
    for model, names in LENS_MODELS.items():
        if plain(name) in names:
            return model
    raise unsupported_model(document, key)


def unsupported_model(document: Document, key: str) -> UserError:
    return UserError(
        f"{document.path}: {key} is {document.text(key)[:40]!r}, which is not supported. Calibrate "
        "again with a pinhole model and radial-tangential or equidistant (fisheye) distortion."
    )


def one_camera(source: object, fix: str) -> str:
    return f"{source} describes only one camera, and a stereo rig has two. {fix}"
