"""Recognising the folders in which a dataset keeps its images, where no command may add any."""

from __future__ import annotations

import os
from pathlib import Path

from mtdepth.data.layouts import LAYOUTS
from mtdepth.gate.ownership import LEDGER
from mtdepth.images import IMAGE_SUFFIXES


def is_dataset_part(folder: Path) -> bool:
    """Whether a dataset of any layout keeps images or truth there, or would look for them there."""
    return any(layout.owns(folder, _holds_images) for layout in LAYOUTS)


def _holds_images(folder: Path) -> bool:
    """Whether there are images in it, or links to folders, which no command makes."""
    # `predict` mirrors a dataset's folders, and its pictures do not make a dataset of them.
    among_results = any((parent / LEDGER).is_file() for parent in folder.parents)
    for parent, folders, names in os.walk(folder):
        if any(Path(parent, name).is_symlink() for name in folders):
            return True
        for name in names:
            is_image = name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")
            is_result = among_results and name.count(".") > 1  # as in STEM.depth.png
            if is_image and not is_result:
                return True
    return False
