"""A benchmark's protocol: its frames, its depth truth, and which pixels count."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.images import DEPTH_STEPS_PER_M

MIN_DEPTH_M, MAX_DEPTH_M = 0.001, 80.0
DEFAULT_UNIT = "kitti"
STEPS_PER_M = {DEFAULT_UNIT: DEPTH_STEPS_PER_M, "mm": 1000, "cm": 100, "0.2mm": 5000}

Crop = tuple[float, float, float, float]  # top, bottom, left and right, as fractions of the image
CROPS: dict[str, Crop] = {
    "garg": (0.40810811, 0.99189189, 0.03594771, 0.96405229),
    "eigen": (0.3324324, 0.91351351, 0.0359477, 0.96405229),
    "none": (0, 1, 0, 1),
}


@dataclass(frozen=True)
class Truth:
    """The pixels of one frame that have a true depth."""

    camera: Camera  # its size is the truth's, and its baseline the protocol's
    pixels: np.ndarray  # flat indices
    depth_m: np.ndarray

    @classmethod
    def of(cls, camera: Camera, depth_m: np.ndarray) -> Truth:
        """From a map in which 0 means no value."""
        pixels = np.flatnonzero(depth_m > 0)
        return cls(camera, pixels, depth_m.ravel()[pixels])

    @classmethod
    def of_disparity(cls, camera: Camera, disparity_px: np.ndarray) -> Truth:
        pixels = np.flatnonzero(disparity_px > 0)
        known_px = disparity_px.ravel()[pixels].astype(float)
        return cls(camera, pixels, camera.depth_m(known_px / camera.width))

    def within(self, crop: Crop, cap_m: float) -> Truth:
        keep = _crop_mask(crop, *self.camera.size).take(self.pixels)
        keep &= (self.depth_m > MIN_DEPTH_M) & (self.depth_m < cap_m)
        return self.where(keep)

    def where(self, keep: np.ndarray) -> Truth:
        return Truth(self.camera, self.pixels[keep], self.depth_m[keep])


TruthReader = Callable[[Sample, Path], Truth]


@dataclass(frozen=True)
class Benchmark:
    depth_file: Callable[[Dataset, Sample], Path]
    truth_reader: Callable[[Dataset, str | None], TruthReader]  # given --depth_unit
    truth_source: str  # for the message that says that it is missing
    default_list: str | None = None
    crop: str = "none"  # the default of --crop
    own_crop: Crop | None = None  # in place of --crop
    caps_truth: bool = True  # whether truth past --max_depth_m is left out
    has_unit: bool = False  # whether the user's files decide the unit
    top_share: float = 1.0  # of an image's rows that the truth covers
    has_d1: bool = False  # whether KITTI 2015's share of bad disparities is reported
    # From the disparity of the rows that the network saw, to that of the truth's rows.
    fit_to_truth: Callable[[np.ndarray], np.ndarray] = lambda disparity: disparity


def steps_per_m(unit: str | None, flag: str = "--depth_unit") -> float:
    """How many of a depth PNG's steps make a metre, by the value of `flag`."""
    if unit is None or unit in STEPS_PER_M:
        return STEPS_PER_M[unit or DEFAULT_UNIT]
    match = re.fullmatch(r"(\d+(?:\.\d+)?)mm", unit)
    if not match or not float(match[1]):
        raise UserError(
            f"{flag} is {unit!r}. Give mm, cm, kitti (1/256 m), or a length such as 0.25mm."
        )
    return 1000 / float(match[1])


def calibrated_camera(sample: Sample) -> Camera:
    if sample.camera is None:
        raise UserError(sample.fault or f"{sample.name} has no calibration. Check --list.")
    return sample.camera


def camera_of_truth(sample: Sample, truth: np.ndarray, path: Path) -> Camera:
    """The sample's camera, if the map `truth` has its size."""
    camera = calibrated_camera(sample)
    if truth.shape[::-1] != camera.size:
        raise UserError(
            f"{path} is {truth.shape[1]}x{truth.shape[0]}, and the calibration is for "
            f"{camera.width}x{camera.height}. Use the truth at the camera's own size."
        )
    return camera


def file_beside(dataset: Dataset, sample: Sample, folder: str) -> Path:
    """The PNG of a left image's name in another of the dataset's folders, at the same level."""
    own = Path(sample.name).with_suffix(".png")
    return dataset.root.joinpath(folder, *own.parts[len(Path(folder).parts) :])


@functools.lru_cache(16)
def _crop_mask(crop: Crop, width: int, height: int) -> np.ndarray:
    # The nudge keeps a fraction that stands for a whole pixel from being cut to the one below.
    edges = np.multiply(crop, [height, height, width, width]) + 1e-9
    top, bottom, left, right = edges.astype(int)
    mask = np.zeros((height, width), bool)
    mask[top:bottom, left:right] = True
    return mask
