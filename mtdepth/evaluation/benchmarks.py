"""Each benchmark's protocol: its frames, its truth, and which pixels count."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth import masks
from mtdepth.camera import Camera
from mtdepth.classes import CITYSCAPES_LABEL_IDS, MODEL_LABELLED, ClassTable
from mtdepth.data import cityscapes, kitti
from mtdepth.data.cache import Cache, Entry, cache_key
from mtdepth.data.datasets import Dataset, Sample
from mtdepth.data.decoding import view_masks
from mtdepth.errors import UserError
from mtdepth.evaluation import lidar, units
from mtdepth.images import DEPTH_STEPS_PER_M, read_depth, read_ids

MIN_DEPTH_M = 0.001
# Top, bottom, left and right, as fractions of the image.
CROPS = {
    "garg": (0.40810811, 0.99189189, 0.03594771, 0.96405229),
    "eigen": (0.3324324, 0.91351351, 0.0359477, 0.96405229),
    "none": (0, 1, 0, 1),
}
CITYSCAPES_ROWS = 768
CITYSCAPES_CROP = 256 / CITYSCAPES_ROWS, 1, 192 / 2048, 1856 / 2048


@dataclass(frozen=True)
class Truth:
    camera: Camera  # its size is the truth's, and its baseline the protocol's
    pixels: np.ndarray  # flat indices
    depth_m: np.ndarray

    @classmethod
    def of(cls, camera: Camera, depth_m: np.ndarray) -> Truth:
        pixels = np.flatnonzero(depth_m > 0)
        return cls(camera, pixels, depth_m.ravel()[pixels])

    def within(self, crop: tuple[float, ...], cap_m: float) -> Truth:
        keep = _crop_mask(crop, *self.camera.size).take(self.pixels)
        keep &= (self.depth_m > MIN_DEPTH_M) & (self.depth_m < cap_m)
        return Truth(self.camera, self.pixels[keep], self.depth_m[keep])


TruthReader = Callable[[Sample, Path], Truth]


@functools.lru_cache(16)
def _crop_mask(crop: tuple[float, ...], width: int, height: int) -> np.ndarray:
    # The nudge keeps a fraction that stands for a whole pixel from being cut to the one below.
    edges = np.multiply(crop, [height, height, width, width]) + 1e-9
    top, bottom, left, right = edges.astype(int)
    mask = np.zeros((height, width), bool)
    mask[top:bottom, left:right] = True
    return mask


@dataclass(frozen=True)
class Benchmark:
    layout: str
    default_list: str | None
    depth_file: Callable[[Dataset, Sample], Path]
    truth_reader: Callable[[Dataset, str | None], TruthReader]  # given --depth_unit
    crop: str = "none"  # the default, where `--crop` applies
    caps_truth: bool = True
    archives: str = ""  # where the truth comes from


def _drive_file(dataset: Dataset, sample: Sample, pattern: str) -> Path:
    if not sample.frame:
        raise UserError(f"{sample.name} is not a frame of a KITTI drive. Check --list.")
    *drive, _, _, image = sample.name.split("/")
    return dataset.root / "/".join([*drive, pattern.format(image.rpartition(".")[0])])


def _scan_file(dataset: Dataset, sample: Sample) -> Path:
    return _drive_file(dataset, sample, "velodyne_points/data/{}.bin")


class _LidarTruth:
    """Projected scans, through the cache. Each day's calibration is read once."""

    def __init__(self) -> None:
        self._cache, self._projection = Cache(), functools.cache(lidar.lidar_projection)

    def __call__(self, sample: Sample, scan: Path) -> Truth:
        camera, projection = _camera(sample), self._projection(scan.parents[3])

        def make() -> Entry:
            pixels, depth_m = lidar.project_scan(scan, projection, *camera.size)
            return {"pixels": pixels, "depth_m": depth_m}, None

        key = cache_key((projection.tobytes(), camera.size), scan)
        return Truth(camera, **self._cache.get(key, make)[0])


def _improved_file(dataset: Dataset, sample: Sample) -> Path:
    path = _drive_file(dataset, sample, "proj_depth/groundtruth/image_02/{}.png")
    inside_drive = path.relative_to(path.parents[4])
    unpacked = (dataset.root / split / inside_drive for split in ("train", "val"))
    return next((other for other in (path, *unpacked) if other.is_file()), path)


def _depth_truth(sample: Sample, path: Path) -> Truth:
    depth_m = read_depth(path)
    return Truth.of(_sized(_camera(sample), depth_m, path), depth_m)


def _folder_truth(dataset: Dataset, unit: str | None) -> TruthReader:
    """A stereo folder's depth/, less what a black border or its mask.png hides."""
    steps_per_m = units.steps_per_m(unit)

    def read(sample: Sample, path: Path) -> Truth:
        depth_m = read_depth(path, steps_per_m)
        camera = _sized(_camera(sample), depth_m, path)
        if not sample.fault:
            for mask in view_masks(dataset, [dataset.read(sample.name)]):
                depth_m[~masks.resized(mask, *depth_m.shape)] = 0
        return Truth.of(camera, depth_m)

    return read


def _kitti2015_truth(sample: Sample, path: Path) -> Truth:
    disparity_px = read_depth(path)
    height, width = disparity_px.shape
    return _from_disparity(kitti.scene_flow_camera(width, height, path), disparity_px)


def _cityscapes_truth(sample: Sample, path: Path) -> Truth:
    values = read_ids(path)
    camera = _sized(_camera(sample), values, path)
    top = Camera(**{**vars(camera), "height": CITYSCAPES_ROWS})
    return _from_disparity(top, (values[:CITYSCAPES_ROWS] - np.float32(1)) / DEPTH_STEPS_PER_M)


def _from_disparity(camera: Camera, disparity_px: np.ndarray) -> Truth:
    known = Truth.of(camera, disparity_px)
    return Truth(camera, known.pixels, camera.depth_m(known.depth_m.astype(float) / camera.width))


def _camera(sample: Sample) -> Camera:
    if sample.camera is None:
        raise UserError(sample.fault or f"{sample.name} has no calibration. Check --list.")
    return sample.camera


def _sized(camera: Camera, truth: np.ndarray, path: Path) -> Camera:
    if truth.shape[::-1] != camera.size:
        raise UserError(
            f"{path} is {truth.shape[1]}x{truth.shape[0]}, and the calibration is for "
            f"{camera.width}x{camera.height}. Use the truth at the camera's own size."
        )
    return camera


def _beside(folder: str) -> Callable[[Dataset, Sample], Path]:
    """The PNG of a left image's name in another of the dataset's folders."""

    def path(dataset: Dataset, sample: Sample) -> Path:
        own = Path(sample.name).with_suffix(".png")
        return dataset.root.joinpath(folder, *own.parts[len(Path(folder).parts) :])

    return path


def _cityscapes_file(folder: str, ending: str) -> Callable[[Dataset, Sample], Path]:
    return lambda dataset, sample: dataset.root / cityscapes.companion(sample.name, folder, ending)


BENCHMARKS = {
    "eigen": Benchmark(
        "kitti",
        "eigen_test",
        _scan_file,
        lambda *_: _LidarTruth(),
        "garg",
        archives="mtdepth download kitti",
    ),
    "eigen_improved": Benchmark(
        "kitti",
        "eigen_improved_test",
        _improved_file,
        lambda *_: _depth_truth,
        caps_truth=False,
        archives="data_depth_annotated.zip",
    ),
    "kitti2015": Benchmark(
        "kitti2015",
        None,
        _beside("training/disp_noc_0"),
        lambda *_: _kitti2015_truth,
        caps_truth=False,
        archives="data_scene_flow.zip",
    ),
    "cityscapes": Benchmark(
        "cityscapes",
        None,
        _cityscapes_file("disparity", "disparity.png"),
        lambda *_: _cityscapes_truth,
        archives="disparity_trainvaltest.zip",
    ),
    "stereo": Benchmark(
        "stereo",
        None,
        _beside("depth"),
        _folder_truth,
        archives="16-bit PNGs",
    ),
}


def semantic_truth(dataset: Dataset) -> tuple[ClassTable, list[Path]] | None:
    """The class table and each sample's label file, if the dataset has true labels."""
    if dataset.layout == "stereo":
        if not dataset.classes or dataset.classes.source.startswith(MODEL_LABELLED):
            return None
        return dataset.classes, [
            Path(sample.labels[0] or sample.name) for sample in dataset.samples
        ]
    finders = {
        "kitti2015": _beside("training/semantic"),
        "cityscapes": _cityscapes_file("gtFine", "gtFine_labelIds.png"),
    }
    # Cityscapes' test frames have label files, but with nothing in them that is scored.
    if dataset.layout not in finders or dataset.samples[0].name.startswith("leftImg8bit/test/"):
        return None
    paths = [finders[dataset.layout](dataset, sample) for sample in dataset.samples]
    return (CITYSCAPES_LABEL_IDS, paths) if any(path.is_file() for path in paths) else None
