"""Depth errors on the kinds of thing that cover too few pixels to show in an image's mean."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtdepth.core.classes import MOVERS, THIN, ClassTable
from mtdepth.data.benchmark import Truth
from mtdepth.data.labels import read_labels
from mtdepth.data.samples import Dataset
from mtdepth.errors import first_few
from mtdepth.images import resize_nearest
from mtdepth.metrics import abs_rel

log = logging.getLogger(__name__)

REGIONS = {"abs_rel_objects": MOVERS, "abs_rel_thin": THIN}  # each metric's classes, by name
FEW_PIXELS = 100  # an image counts if it has more than this


class Regions:
    def __init__(self, classes: ClassTable, files: Sequence[Path]) -> None:
        self._classes, self._files = classes, files
        self._indices = {metric: classes.indices(names) for metric, names in REGIONS.items()}

    @classmethod
    def of(cls, dataset: Dataset) -> Regions | None:
        """None unless every frame has true labels."""
        truth = dataset.layout.true_labels(dataset)
        if truth is None:
            return None
        classes, files = truth
        if missing := [path for path in files if not path.is_file()]:
            metrics = " or ".join(REGIONS)
            log.warning("There is no %s: labels are missing (%s).", metrics, first_few(missing, 2))
            return None
        return cls(classes, files)

    def errors(self, index: int, truth: Truth, predicted_m: np.ndarray) -> dict[str, float]:
        """The metrics that this frame counts for. `predicted_m` is at the truth's pixels."""
        if not any(self._indices.values()):
            return {}
        labels, (width, height) = read_labels(self._files[index], self._classes), truth.camera.size
        if labels.shape[1] != width or len(labels) < height:  # the truth may be only the top rows
            labels = resize_nearest(labels, height, width)
        at_truth, errors = labels.take(truth.pixels), {}
        for metric, indices in self._indices.items():
            inside = np.isin(at_truth, indices)
            if inside.sum() > FEW_PIXELS:
                errors[metric] = abs_rel(truth.depth_m[inside], predicted_m[inside])
        return errors
