"""Cityscapes' folders and camera files, as its archives unpack."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mtdepth.core.classes import CITYSCAPES_LABEL_IDS
from mtdepth.data.benchmark import Benchmark, Truth, camera_of_truth
from mtdepth.data.layouts.base import CameraReader, HoldsImages, Layout, TrueLabels
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.images import DEPTH_STEPS_PER_M, find_files, read_ids, resize_bilinear
from mtdepth.io.files import read_json

WIDTH, HEIGHT = 2048, 1024
TOP_SHARE = 4 / 5  # below is the car's bonnet
SCORED_ROWS = 768
CROP = 256 / SCORED_ROWS, 1, 192 / WIDTH, 1856 / WIDTH
FOLDERS = "leftImg8bit", "rightImg8bit", "camera", "disparity", "gtFine"
FAULTY_FRAME = "troisdorf_000000_000073"  # its left image is damaged as published
SPLITS = ("train", "train_extra", "val", "test")


def companion(left: str, folder: str, ending: str) -> str:
    """The file in another of the dataset's folders that belongs to a left image."""
    return re.sub(r"^leftImg8bit/(.*)_leftImg8bit\.\w+$", rf"{folder}/\1_{ending}", left)


def read_camera(root: Path, left: str) -> Camera | None:
    path = root / companion(left, "camera", "camera.json")
    if not path.is_file():
        if not (root / left).is_file():
            return None  # the missing image is what gets reported
        raise UserError(
            f"{path} is missing. Unpack camera_trainvaltest.zip and camera_trainextra.zip there."
        )
    values = read_json(path)
    try:
        lens = values["intrinsic"]
        camera = {"fx": lens["fx"], "fy": lens["fy"], "cx": lens["u0"], "cy": lens["v0"]}
        camera["baseline_m"] = values["extrinsic"]["baseline"]
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} lacks {error}. Unpack the camera archive again.") from error
    return Camera.from_json({"width": WIDTH, "height": HEIGHT, **camera}, path)


def _disparity_file(dataset: Dataset, sample: Sample) -> Path:
    return dataset.root / companion(sample.name, "disparity", "disparity.png")


def _read_truth(sample: Sample, path: Path) -> Truth:
    values = read_ids(path)
    top = dataclasses.replace(camera_of_truth(sample, values, path), height=SCORED_ROWS)
    return Truth.of_disparity(top, (values[:SCORED_ROWS] - np.float32(1)) / DEPTH_STEPS_PER_M)


def _scored_rows(disparity: np.ndarray) -> np.ndarray:
    height, width = disparity.shape
    seen = resize_bilinear(disparity, int(HEIGHT * TOP_SHARE), width)
    return resize_bilinear(seen[:SCORED_ROWS], height, width)


class Cityscapes(Layout):
    name = "cityscapes"
    description = "Cityscapes (leftImg8bit/)"
    benchmarks: Mapping[str, Benchmark] = {
        "cityscapes": Benchmark(
            _disparity_file,
            lambda dataset, unit: _read_truth,
            "disparity_trainvaltest.zip",
            own_crop=CROP,
            top_share=SCORED_ROWS / HEIGHT,
            fit_to_truth=_scored_rows,
        )
    }
    top_share = TOP_SHARE

    def is_at(self, root: Path) -> bool:
        return (root / "leftImg8bit").is_dir()

    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        return folder.name in FOLDERS and holds_images(folder.parent / "leftImg8bit")

    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        splits = ["test"] if for_testing else ["train", "train_extra"]
        paths = [path for split in splits for path in find_files(root / "leftImg8bit" / split)]
        return [path for path in paths if not path.name.startswith(FAULTY_FRAME)]

    def right_of(self, left: str) -> str:
        return left.replace("leftImg8bit", "rightImg8bit")

    def camera_reader(self, root: Path) -> CameraReader:
        return functools.partial(read_camera, root)

    def spellings(self, name: str) -> list[str]:
        """monodepth's lists leave out the first two folders."""
        side = re.search(r"_((?:left|right)Img8bit)\.", name)
        return [name, *(f"{side[1]}/{split}/{name}" for split in SPLITS)] if side else [name]

    def true_labels(self, dataset: Dataset) -> TrueLabels | None:
        names = [sample.name for sample in dataset.samples]
        if names[0].startswith("leftImg8bit/test/"):  # their label files hold nothing to score
            return None
        paths = [dataset.root / companion(name, "gtFine", "gtFine_labelIds.png") for name in names]
        return (CITYSCAPES_LABEL_IDS, paths) if any(path.is_file() for path in paths) else None
