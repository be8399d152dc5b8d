"""KITTI 2015: 200 scenes cut from the raw recordings, with dense disparity and labels."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from mtdepth.core.classes import CITYSCAPES_LABEL_IDS
from mtdepth.data.benchmark import Benchmark, Truth, file_beside
from mtdepth.data.layouts import kitti
from mtdepth.data.layouts.base import CameraReader, HoldsImages, Layout, TrueLabels
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.images import find_files, read_depth
from mtdepth.io.files import read_text

# The raw drives that the scenes were cut from, by the devkit's train_mapping.txt.
# eigen_train holds 15 of them, and kitti_train none.
_SCENE_DRIVES = {
    "2011_09_26": (
        *(5, 9, 11, 13, 14, 15, 17, 18, 19, 22, 27, 28, 29),
        *(32, 36, 46, 51, 56, 57, 59, 70, 84, 96, 101, 104),
    ),
    "2011_09_28": (2,),
    "2011_09_29": (4, 71),
    "2011_10_03": (47,),
}
SCENE_DRIVES = {f"{day}_drive_{n:04d}" for day, numbers in _SCENE_DRIVES.items() for n in numbers}


def read_scene_frames(root: Path) -> list[str | None] | None:
    """For each scene, the raw frame that it is, if the devkit's mapping is at hand."""
    folders = root, root / "devkit" / "mapping", root / "mapping", root / "training"
    paths = (folder / "train_mapping.txt" for folder in folders)
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        return None
    frames: list[str | None] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        match = re.fullmatch(r"\S+\s+(\S+)_sync\s+([0-9]+)", line.strip())
        if line.strip() and not match:
            raise UserError(
                f"{path}, line {number}: expected 'DATE DRIVE FRAME'. Use the devkit's."
            )
        frames.append(f"{match[1]}/{int(match[2])}" if match else None)
    return frames


def _read_truth(sample: Sample, path: Path) -> Truth:
    disparity_px = read_depth(path)  # the two have one encoding
    height, width = disparity_px.shape
    return Truth.of_disparity(kitti.nominal_camera(width, height, path), disparity_px)


class Kitti2015(Layout):
    name = "kitti2015"
    description = "KITTI 2015 (training/image_2/)"
    benchmarks: Mapping[str, Benchmark] = {
        "kitti2015": Benchmark(
            lambda dataset, sample: file_beside(dataset, sample, "training/disp_noc_0"),
            lambda dataset, unit: _read_truth,
            "data_scene_flow.zip",
            caps_truth=False,
            has_d1=True,
        )
    }

    def is_at(self, root: Path) -> bool:
        return (root / "training/image_2").is_dir()

    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        return folder.name in ("training", "testing") and holds_images(folder / "image_2")

    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        return [path for path in find_files(root / "training/image_2") if path.stem.endswith("_10")]

    def right_of(self, left: str) -> str:
        return left.replace("/image_2/", "/image_3/")

    def camera_reader(self, root: Path) -> CameraReader:
        return lambda left: None

    def camera_for_size(self, width: int, height: int, source: object) -> Camera:
        return kitti.nominal_camera(width, height, source)

    def frame_reader(self, root: Path) -> Callable[[str], str | None]:
        frames = dict(enumerate(read_scene_frames(root) or ()))

        def frame_of(left: str) -> str | None:
            scene = re.search(r"(\d+)_10\.\w+$", left)
            return frames.get(int(scene[1])) if scene else None

        return frame_of

    def true_labels(self, dataset: Dataset) -> TrueLabels | None:
        paths = [file_beside(dataset, sample, "training/semantic") for sample in dataset.samples]
        return (CITYSCAPES_LABEL_IDS, paths) if any(path.is_file() for path in paths) else None

    def shares_rig(self, trained_layout: str, baseline_m: float) -> bool:
        return kitti.is_kittis_baseline(baseline_m)

    def hidden_overlap(self, root: Path, trained_on: Collection[str]) -> str | None:
        suspects = [frame for frame in trained_on if frame.partition("/")[0] in SCENE_DRIVES]
        if not suspects or read_scene_frames(root) is not None:
            return None
        return (
            f"The model trained on {len(suspects):,} frames of drives that KITTI 2015 was cut "
            f"from, as eigen_train does. Put the devkit's train_mapping.txt in {root} for an "
            "exact check."
        )
