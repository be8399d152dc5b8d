"""The rectified camera, its `calibration.json`, and every unit conversion."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import cv2
import numpy as np
from pydantic import BaseModel, Field, model_validator

from mtdepth.errors import UserError
from mtdepth.io.files import read_json, write_json
from mtdepth.io.limits import check_pixels
from mtdepth.io.validation import validated

ASPECT_TOLERANCE = 0.02
SAME_VIEW = 0.03  # focal lengths, as shares of the image's size, that differ by less are one lens
BASELINE_RANGE_M = (0.002, 5.0)
FOCAL_RANGE_WIDTHS = (0.1, 20.0)  # fields of view from 157 down to 3 degrees

_Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-1e12, le=1e12)]
_Pixels = Annotated[_Number, Field(ge=1, multiple_of=1)]
_Matrix = Annotated[tuple[_Number, ...], Field(min_length=9, max_length=9)]
DISTORTION_COUNTS = {"pinhole": (4, 5, 8, 12, 14), "fisheye": (4,)}


class _RawFile(BaseModel):
    width: _Pixels
    height: _Pixels
    model: Literal["pinhole", "fisheye"]
    matrix: _Matrix
    distortion: tuple[_Number, ...]
    rotation: _Matrix

    @model_validator(mode="after")
    def has_its_coefficients(self) -> Self:
        if len(self.distortion) not in DISTORTION_COUNTS[self.model]:
            raise ValueError(f"should have the distortion coefficients of a {self.model} lens")
        return self


class _CameraFile(BaseModel):
    width: _Pixels
    height: _Pixels
    fx: _Number
    fy: _Number
    cx: _Number
    cy: _Number
    raw: _RawFile | None = None


class _StereoFile(_CameraFile):
    baseline_m: _Number


def same_aspect(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether one (width, height) can be a resize of the other."""
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= ASPECT_TOLERANCE


def check_focal(focal_px: float, width: int, source: object) -> None:
    low, high = (width * widths for widths in FOCAL_RANGE_WIDTHS)
    if not low <= focal_px <= high:
        raise UserError(
            f"{source}: a focal length of {focal_px:g} is implausible for an image {width} pixels "
            f"wide (expected {low:g} to {high:g}). Give it in pixels, not millimetres."
        )


@dataclass(frozen=True)
class RawCamera:
    """A camera as it delivers frames, and the rotation that rectifies them, in OpenCV's terms."""

    width: int
    height: int
    model: str  # "pinhole" (k1, k2, p1, p2[, k3, ...]) or "fisheye" (k1..k4, equidistant)
    matrix: tuple[float, ...]  # 3x3, row by row
    distortion: tuple[float, ...]
    rotation: tuple[float, ...]  # 3x3, from this camera's axes to the rectified camera's

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def source_pixels(self, rectified: Camera) -> np.ndarray:
        """For each rectified pixel, the (x, y) in the raw frame that it shows: [H, W, 2]."""
        build: Any = cv2.fisheye if self.model == "fisheye" else cv2
        maps = build.initUndistortRectifyMap(
            np.reshape(self.matrix, (3, 3)),
            np.array(self.distortion, float),
            np.reshape(self.rotation, (3, 3)),
            rectified.matrix,
            rectified.size,
            cv2.CV_32FC1,
        )
        return np.stack(maps, axis=-1)


@dataclass(frozen=True)
class Camera:
    """An undistorted camera, in pixels: a lone one, or the left of a rectified pair.

    A pair's disparity is zero at infinity.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    baseline_m: float = 0.0  # 0 for a lone camera
    raw: RawCamera | None = None  # the left camera before rectification, where it is known

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    def depth_m(self, disparity: Any) -> Any:
        """Depth of a disparity given as a fraction of width. It is its own inverse."""
        assert self.baseline_m, "a lone camera has no disparity"
        return self.fx * self.baseline_m / self.width / disparity

    def resized(self, width: int, height: int) -> Camera:
        """The camera of this one's images after a resize. Pixel centres are at integers."""
        x, y = width / self.width, height / self.height
        centre = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return Camera(width, height, self.fx * x, self.fy * y, *centre, self.baseline_m)

    def has_view_of(self, other: Camera) -> bool:
        """Whether the two have one field of view, at whatever sizes."""
        same_size = other.resized(*self.size)
        return max(abs(self.fx / same_size.fx - 1), abs(self.fy / same_size.fy - 1)) <= SAME_VIEW

    def check(self, source: object, stereo: bool = True) -> Camera:
        """Refuse values that no real rig has: nearly always a wrong unit."""
        check_focal(self.fx, self.width, source)
        if not 0.25 <= self.fy / self.fx <= 4:
            raise UserError(
                f"{source}: fy = {self.fy:g} is implausible beside fx = {self.fx:g}. "
                "Give both in pixels."
            )
        if not (1 < self.cx < self.width and 1 < self.cy < self.height):
            raise UserError(
                f"{source}: the principal point cx, cy = {self.cx:g}, {self.cy:g} is not inside "
                f"the {self.width}x{self.height} image. Give it in pixels, for this image size."
            )
        low, high = BASELINE_RANGE_M
        if stereo and not low <= self.baseline_m <= high:
            raise UserError(
                f"{source}: a baseline of {self.baseline_m:g} m is implausible (expected {low:g} "
                f"to {high:g}). Check its unit: baseline_m is in metres."
            )
        return self

    def to_json(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        return {key: value for key, value in values.items() if value}

    @classmethod
    def from_json(cls, values: dict[str, Any], source: object, stereo: bool = True) -> Camera:
        """Without `stereo` it is a lone camera, whatever baseline the values state."""
        wanted = "width, height, fx, fy, cx, cy (pixels)"
        if stereo:
            wanted += " and baseline_m (metres)"
        fix = f'Give {wanted} as plain numbers, and any "raw" as mtdepth rectify wrote it.'
        file, raw = validated(_StereoFile if stereo else _CameraFile, values, source, fix), None
        if lens := file.raw:
            width, height = _size(lens, source)
            raw = RawCamera(width, height, lens.model, lens.matrix, lens.distortion, lens.rotation)
        baseline_m = file.baseline_m if isinstance(file, _StereoFile) else 0.0
        numbers = file.fx, file.fy, file.cx, file.cy, baseline_m
        return cls(*_size(file, source), *numbers, raw).check(source, stereo)

    @classmethod
    def read(cls, path: Path, stereo: bool = True) -> Camera:
        return cls.from_json(read_json(path), path, stereo)

    def write(self, path: Path) -> None:
        write_json(path, self.to_json())


def _size(file: _CameraFile | _RawFile, source: object) -> tuple[int, int]:
    width, height = int(file.width), int(file.height)
    check_pixels(width, height, source)
    return width, height
