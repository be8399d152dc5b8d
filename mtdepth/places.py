"""Recognising the folders that no command may add to: models, and the images of a dataset."""

from __future__ import annotations

import os
from pathlib import Path

from mtdepth.images import IMAGE_SUFFIXES

SAVED_MODEL_CARD = "assets.extra/mtdepth.json"
# `predict` mirrors a dataset's folders, and its pictures do not make a dataset of them.
RESULT_ENDINGS = (".depth.png", ".labels.png", ".preview.jpg", ".preview.mp4")
_CITYSCAPES_FOLDERS = ("leftImg8bit", "rightImg8bit", "camera", "disparity", "gtFine")


def is_run(folder: Path) -> bool:
    """Whether `mtdepth train` made the folder. Anyone may have a file called recipe.json."""
    recipe = folder / "recipe.json"
    if not recipe.is_file():
        return False
    if any(folder.glob("checkpoints/step-*.safetensors")):
        return True
    with recipe.open("rb") as file:
        start = file.read(100)
    return b'"format_version"' in start and b'"recipe"' in start


def is_saved_model(folder: Path) -> bool:
    return (folder / SAVED_MODEL_CARD).is_file()


def is_dataset_part(folder: Path) -> bool:
    """Whether a dataset of any layout keeps images or truth there, or would look for them there."""
    root, name = folder.parent, folder.name
    if name in ("left", "right"):
        return _holds_images(root / "left")
    if name in ("labels", "depth"):
        in_use = (root / "calibration.json").exists() or _holds_images(folder)
        return in_use and _holds_images(root / "left")
    if name in ("training", "testing"):
        return _holds_images(folder / "image_2")
    if name in _CITYSCAPES_FOLDERS:
        return _holds_images(root / "leftImg8bit")
    return folder.match("2011_??_??") and _holds_images(folder)


def _holds_images(folder: Path) -> bool:
    """Whether there are images in it, or links to folders, which no command makes."""
    for parent, folders, names in os.walk(folder):
        if any(map(_is_image, names)) or any(Path(parent, name).is_symlink() for name in folders):
            return True
    return False


def _is_image(name: str) -> bool:
    is_result = name.endswith(RESULT_ENDINGS)
    return name.lower().endswith(IMAGE_SUFFIXES) and not is_result and not name.startswith(".")
