"""Cityscapes' folders and camera files, as its archives unpack."""

from __future__ import annotations

import re
from pathlib import Path

from mtdepth.camera import Camera
from mtdepth.errors import UserError
from mtdepth.files import read_json

WIDTH, HEIGHT = 2048, 1024
FAULTY_FRAME = "troisdorf_000000_000073"  # its left image is damaged as published
SPLITS = ("train", "train_extra", "val", "test")


def companion(left: str, folder: str, ending: str) -> str:
    """The file in another of the dataset's folders that belongs to a left image."""
    return re.sub(r"^leftImg8bit/(.*)_leftImg8bit\.\w+$", rf"{folder}/\1_{ending}", left)


def read_camera(root: Path, left: str) -> Camera:
    path = root / companion(left, "camera", "camera.json")
    if not path.is_file():
        raise UserError(
            f"{path} is missing. Unpack camera_trainvaltest.zip and camera_trainextra.zip there."
        )
    values = read_json(path)
    try:
        lens = values["intrinsic"]
        values = {
            **{"width": WIDTH, "height": HEIGHT, "baseline_m": values["extrinsic"]["baseline"]},
            **{"fx": lens["fx"], "fy": lens["fy"], "cx": lens["u0"], "cy": lens["v0"]},
        }
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} lacks {error}. Unpack the camera archive again.") from error
    return Camera.from_json(values, path)
