"""A user's stereo folder: left/, right/, calibration.json, and perhaps labels/ and depth/."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mtdepth.core.classes import MODEL_LABELLED
from mtdepth.data.benchmark import (
    Benchmark,
    Truth,
    TruthReader,
    camera_of_truth,
    file_beside,
    steps_per_m,
)
from mtdepth.data.decoding import view_masks
from mtdepth.data.layouts import kitti
from mtdepth.data.layouts.base import CameraReader, HoldsImages, Layout, TrueLabels
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera
from mtdepth.images import find_files, read_depth


def _depth_file(dataset: Dataset, sample: Sample) -> Path:
    return file_beside(dataset, sample, "depth")


def _truth_reader(dataset: Dataset, unit: str | None) -> TruthReader:
    """The truth in depth/, less what a black border or mask.png hides."""
    steps = steps_per_m(unit)

    def read(sample: Sample, path: Path) -> Truth:
        depth_m = read_depth(path, steps)
        camera = camera_of_truth(sample, depth_m, path)
        if not sample.fault:
            for mask in view_masks(dataset, [dataset.read(sample.name)]):
                depth_m[~masks.resized(mask, *depth_m.shape)] = 0
        return Truth.of(camera, depth_m)

    return read


class StereoFolder(Layout):
    name = "stereo"
    description = "a stereo folder (left/, right/, calibration.json), as mtdepth rectify writes"
    benchmarks: Mapping[str, Benchmark] = {
        "stereo": Benchmark(_depth_file, _truth_reader, "16-bit PNGs in depth/", has_unit=True)
    }
    may_be_resized = False  # someone's own images may as well be a crop
    has_own_truth = True

    def is_at(self, root: Path) -> bool:
        return (root / "left").is_dir()

    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        root = folder.parent
        if folder.name in ("labels", "depth"):
            in_use = (root / "calibration.json").exists() or holds_images(folder)
            return in_use and holds_images(root / "left")
        return folder.name in ("left", "right") and holds_images(root / "left")

    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        return find_files(root / "left")

    def right_of(self, left: str) -> str:
        return re.sub("^left/", "right/", left)

    def camera_reader(self, root: Path) -> CameraReader:
        path = root / "calibration.json"
        if not path.exists():
            raise UserError(
                f"{path} is missing, and metres need it. Write it with width, height, fx, fy, "
                "cx, cy (pixels) and baseline_m, or use mtdepth rectify."
            )
        camera = Camera.read(path)
        return lambda left: camera

    def frame_reader(self, root: Path) -> Callable[[str], str | None]:
        return kitti.raw_frame  # it may hold KITTI's drives

    def has_single_images(self, root: Path) -> bool:
        return not (root / "right").exists() and not (root / "calibration.json").exists()

    def unpaired(self, root: Path, samples: Sequence[Sample]) -> list[Sample]:
        if not (root / "right").is_dir():
            raise UserError(
                f"{root} has no right/ folder, so depth cannot be learned from it. Add the right "
                "views, or pass --nodepth."
            )
        paired = {sample.images[1] for sample in samples}
        names = (path.relative_to(root).as_posix() for path in find_files(root / "right"))
        fault = "{} has no left view of the same name. Restore that, or remove this."
        return [
            Sample((name, name), (None, None), None, None, fault.format(root / name))
            for name in names
            if name not in paired
        ]

    def has_depth_truth(self, root: Path) -> bool:
        return (root / "depth").is_dir()

    def true_labels(self, dataset: Dataset) -> TrueLabels | None:
        if not dataset.classes or dataset.classes.source.startswith(MODEL_LABELLED):
            return None
        paths = [Path(sample.labels[0] or sample.name) for sample in dataset.samples]
        return dataset.classes, paths

    def shares_rig(self, trained_layout: str, baseline_m: float) -> bool:
        return False  # two folders may come from any two rigs
