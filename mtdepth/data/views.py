"""A video's frames as they are matched: small, grey, and with their masks."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from mtdepth.data.decoding import view_masks
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.motion.flow import View

Size = tuple[int, int]  # width, height


def matching_view(dataset: Dataset, name: str, kept_size: Size, size: Size) -> View | None:
    """None if the frame cannot be read, or the rows that the network sees lack `kept_size`."""
    try:
        image = dataset.read(name)
    except UserError:  # the sample's own decode reports it
        return None
    rows = dataset.kept_rows(len(image))
    if (image.shape[1], rows) != kept_size:
        return None
    shown = [mask[:rows] for mask in view_masks(dataset, [image])]
    return as_matching_view(image[:rows], shown, size)


def as_matching_view(image: np.ndarray, shown: Sequence[np.ndarray], size: Size) -> View:
    """`shown` is as `view_masks` gives it."""
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    return View(grey, masks.resized(shown[0], *grey.shape) if shown else np.ones(grey.shape, bool))
