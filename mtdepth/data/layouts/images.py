"""A plain folder of images, which only a teacher can make use of."""

from __future__ import annotations

from pathlib import Path

from mtdepth.data.layouts.base import MASK_NAMES, CameraReader, HoldsImages, Layout
from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.images import find_files


class PlainImages(Layout):
    name = "images"
    description = "a folder of images"
    may_be_resized = False

    def is_at(self, root: Path) -> bool:
        return root.is_dir()

    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        return False

    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        for mark in *root.rglob("classes.json"), *root.glob(f"*/**/{CALIBRATION}"):
            raise UserError(
                f"{root} is no dataset, and not only photographs: it holds {mark}. Give the "
                "dataset's own folder, or one with nothing but images."
            )
        return [path for path in find_files(root) if path != root / MASK_NAMES[0]]

    def right_of(self, left: str) -> str:
        return f"right/{left}"  # which it has not

    def camera_reader(self, root: Path) -> CameraReader:
        camera = Camera.read(root / CALIBRATION, False)
        return lambda left: camera

    def has_single_images(self, root: Path) -> bool:
        return True
