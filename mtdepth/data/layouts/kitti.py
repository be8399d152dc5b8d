"""KITTI raw: a folder for each day, with its calibration files and its drives."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from mtdepth.data.benchmark import Benchmark, Truth, TruthReader, calibrated_camera, camera_of_truth
from mtdepth.data.layouts.base import CameraReader, HoldsImages, Layout
from mtdepth.data.layouts.recordings import recording_frames
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.geometry.lidar import project_scan
from mtdepth.images import read_depth
from mtdepth.io.cache import Cache, Entry, cache_key
from mtdepth.io.files import read_text

# KITTI 2015 was cut from the raw recordings, whose five days are told apart by image width.
FOCAL_PX_BY_WIDTH = {1242: 721.5377, 1224: 707.0493, 1238: 718.3351, 1226: 707.0912, 1241: 718.856}
NOMINAL_BASELINE_M = 0.54
BASELINES_M = 0.529, 0.541  # over the five days
CAMERA_HEIGHT_M = 1.65

_COLOUR_FRAMES = re.compile(r"/image_0[23]/data/?$")
_RAW_FRAME = re.compile(r"(\d{4}_\d\d_\d\d_drive_\d{4})_sync/image_0\d/data/(\d+)\.\w+$")


def read_calibration(path: Path) -> dict[str, np.ndarray]:
    """Each numeric `key: values` line of a KITTI calibration file."""
    values = {}
    for line in read_text(path).split("\n"):
        key, _, numbers = line.partition(":")
        with contextlib.suppress(ValueError):  # calib_time is text
            values[key.strip()] = np.array(numbers.split(), np.float64)
    return {key: numbers for key, numbers in values.items() if numbers.size}


def read_matrices(path: Path, **shapes: tuple[int, ...]) -> list[np.ndarray]:
    """The named entries of a calibration file, each in its given shape."""
    values = read_calibration(path)
    for key, shape in shapes.items():
        if key not in values or values[key].size != np.prod(shape):
            raise UserError(
                f"{path} has no {key} line of {np.prod(shape)} numbers. Unpack that day's "
                "calibration archive again."
            )
    return [values[key].reshape(shape) for key, shape in shapes.items()]


def read_camera(day_folder: Path) -> Camera:
    """The rectified colour pair of one recording day."""
    path = day_folder / "calib_cam_to_cam.txt"
    size, left, right = read_matrices(path, S_rect_02=(2,), P_rect_02=(3, 4), P_rect_03=(3, 4))
    (fx, _, cx, left_shift), (_, fy, cy, _), _ = left.tolist()
    baseline_m = (left_shift - right.item(0, 3)) / fx if fx else 0.0
    values = {"width": size.item(0), "height": size.item(1), "baseline_m": baseline_m}
    return Camera.from_json({**values, "fx": fx, "fy": fy, "cx": cx, "cy": cy}, path)


def nominal_camera(width: int, height: int, source: object) -> Camera:
    """The camera that the KITTI 2015 protocol assumes for an image of this size."""
    if width not in FOCAL_PX_BY_WIDTH:
        raise UserError(
            f"{source} is {width} pixels wide, which no KITTI camera is "
            f"({', '.join(map(str, FOCAL_PX_BY_WIDTH))}). Use the dataset at its original size."
        )
    focal = FOCAL_PX_BY_WIDTH[width]
    return Camera(width, height, focal, focal, width / 2, height / 2, NOMINAL_BASELINE_M)


def raw_frame(path: str) -> str | None:
    """'2011_09_26_drive_0001/5' for either view of a raw frame; None for any other path."""
    match = _RAW_FRAME.search(path)
    return match and f"{match[1]}/{int(match[2])}"


def is_kittis_baseline(baseline_m: float) -> bool:
    return BASELINES_M[0] <= baseline_m <= BASELINES_M[1]


def lidar_projection(day_folder: Path) -> np.ndarray:
    """The 3x4 matrix from LiDAR coordinates to the rectified left colour image."""
    if not (mounting := day_folder / "calib_velo_to_cam.txt").is_file():
        raise UserError(f"{mounting} is missing. Unpack {day_folder.name}_calib.zip.")
    rectification, projection = read_matrices(
        day_folder / "calib_cam_to_cam.txt", R_rect_00=(3, 3), P_rect_02=(3, 4)
    )
    rotation, shift = read_matrices(mounting, R=(3, 3), T=(3, 1))
    return projection @ np.vstack([rectification @ np.hstack([rotation, shift]), [0, 0, 0, 1]])


def _drive_file(dataset: Dataset, sample: Sample, pattern: str) -> Path:
    if not sample.frame:
        raise UserError(f"{sample.name} is not a frame of a KITTI drive. Check --list.")
    *drive, _, _, image = sample.name.split("/")
    return dataset.root / "/".join([*drive, pattern.format(image.rpartition(".")[0])])


def _scan_file(dataset: Dataset, sample: Sample) -> Path:
    return _drive_file(dataset, sample, "velodyne_points/data/{}.bin")


def _scan_reader(dataset: Dataset, unit: str | None) -> TruthReader:
    """Projected scans, through the cache. Each day's calibration is read once."""
    cache, projection_of = Cache(), functools.cache(lidar_projection)

    def read(sample: Sample, scan: Path) -> Truth:
        camera, projection = calibrated_camera(sample), projection_of(scan.parents[3])

        def make() -> Entry:
            pixels, depth_m = project_scan(scan, projection, *camera.size)
            return {"pixels": pixels, "depth_m": depth_m}, None

        key = cache_key((projection.tobytes(), camera.size), scan)
        return Truth(camera, **cache.get(key, make)[0])

    return read


def _improved_file(dataset: Dataset, sample: Sample) -> Path:
    path = _drive_file(dataset, sample, "proj_depth/groundtruth/image_02/{}.png")
    inside_drive = path.relative_to(path.parents[4])
    unpacked = (dataset.root / split / inside_drive for split in ("train", "val"))
    return next((other for other in (path, *unpacked) if other.is_file()), path)


def _read_improved(sample: Sample, path: Path) -> Truth:
    depth_m = read_depth(path)
    return Truth.of(camera_of_truth(sample, depth_m, path), depth_m)


class KittiRaw(Layout):
    name = "kitti"
    description = "KITTI raw (2011_09_26/)"
    benchmarks: Mapping[str, Benchmark] = {
        "eigen": Benchmark(
            _scan_file, _scan_reader, "mtdepth download kitti", "eigen_test", "garg"
        ),
        "eigen_improved": Benchmark(
            _improved_file,
            lambda dataset, unit: _read_improved,
            "data_depth_annotated.zip",
            "eigen_improved_test",
            caps_truth=False,
        ),
    }

    def is_at(self, root: Path) -> bool:
        return any(root.glob("2011_??_??"))

    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        return folder.match("2011_??_??") and holds_images(folder)

    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        raise UserError(f"{root} is KITTI raw, which needs --list, such as --list=eigen_train.")

    def right_of(self, left: str) -> str:
        return left.replace("/image_02/", "/image_03/")

    def camera_reader(self, root: Path) -> CameraReader:
        camera_of_day = functools.cache(lambda day: read_camera(root / day))

        def camera_of(left: str) -> Camera | None:
            day = re.search(r"2011_\d\d_\d\d", left)
            return camera_of_day(day[0]) if day else None

        return camera_of

    def camera_for_size(self, width: int, height: int, source: object) -> Camera:
        return nominal_camera(width, height, source)

    def frame_reader(self, root: Path) -> Callable[[str], str | None]:
        return raw_frame

    def sequence(self, root: Path, folder: str) -> list[str]:
        return recording_frames(root, folder) if _COLOUR_FRAMES.search(folder) else []

    def camera_height_m(self, root: Path) -> float | None:
        return CAMERA_HEIGHT_M

    def shares_rig(self, trained_layout: str, baseline_m: float) -> bool:
        return is_kittis_baseline(baseline_m)
