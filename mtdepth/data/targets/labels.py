"""Semantic labels as a target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtdepth.core.classes import IGNORE, ClassTable
from mtdepth.data.decoding import Decoded
from mtdepth.data.labels import indices_in, read_labels
from mtdepth.data.samples import Sample
from mtdepth.data.targets.base import Made
from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.images import digest, resize_nearest


@dataclass(frozen=True)
class Labels:
    classes: ClassTable
    name = "labels"

    def sources(self, sample: Sample) -> Sequence[str | None]:
        return sample.labels

    def make(self, sample: Sample, decoded: Decoded, height: int, width: int) -> Made:
        views = self.read(sample, decoded)
        maps = [resize_nearest(view, height, width) for view in views]
        for index, mask in enumerate(decoded.masks):
            maps[index] = np.where(masks.resized(mask, height, width), maps[index], IGNORE)
        return Made(maps, {"digests": list(map(digest, views)), "indices": indices_in(views[0])})

    def read(self, sample: Sample, decoded: Decoded) -> list[np.ndarray]:
        """Each view's class indices, cut as its image is. All IGNORE for a view without a file."""
        width, height = decoded.size
        views = []
        for path in sample.labels:
            if path is None:
                view = np.full((height, width), IGNORE, np.uint8)
            else:
                view = read_labels(path, self.classes)
            if view.shape != (height, width):
                raise UserError(
                    f"The labels {path} are {view.shape[1]}x{view.shape[0]}, and their image "
                    f"{width}x{height}. Write labels at the image's own size."
                )
            views.append(view[: len(decoded.images[0])])
        return views
