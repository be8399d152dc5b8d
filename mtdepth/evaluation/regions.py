"""The class of each scored pixel, and the errors on the kinds of thing that cover too few pixels
to show in an image's mean."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.core.classes import MOVERS, THIN, ClassTable
from mtdepth.data.labels import read_labels
from mtdepth.data.samples import Dataset
from mtdepth.errors import first_few

log = logging.getLogger(__name__)

REGIONS = {"abs_rel_objects": MOVERS, "abs_rel_thin": THIN}  # each metric's classes, by name
FEW_PIXELS = 100  # an image counts if it has more than this
CLASS_SOURCES = {
    "truth": "the true labels",
    "folder": "the folder's model-labelled labels",
    "model": "the model's own labels",
}


@dataclass(frozen=True)
class Regions:
    source: str  # one of CLASS_SOURCES
    classes: ClassTable
    files: Sequence[Path] = ()  # for each frame, unless the model gives the labels

    @classmethod
    def of(cls, dataset: Dataset, own: ClassTable | None) -> Regions | None:
        """From the best labels that every frame has. `own` are the model's classes."""
        if truth := dataset.layout.true_labels(dataset):
            missing = [path for path in truth[1] if not path.is_file()]
            if not missing:
                return cls("truth", *truth)
            metrics = " or ".join(REGIONS)
            log.warning("There is no %s: labels are missing (%s).", metrics, first_few(missing, 2))
        files = [Path(sample.labels[0]) for sample in dataset.samples if sample.labels[0]]
        if dataset.classes and len(files) == len(dataset.samples):
            return cls("folder", dataset.classes, files)
        return cls("model", own) if own else None

    def labels(self, index: int, predicted: np.ndarray | None) -> np.ndarray | None:
        return read_labels(self.files[index], self.classes) if self.files else predicted

    def errors(self, labels: np.ndarray, errors: np.ndarray) -> dict[str, float]:
        """The metrics that a frame counts for, from each pixel's label and relative error."""
        means = {}
        for metric, names in REGIONS.items() if self.source == "truth" else ():
            inside = np.isin(labels, self.classes.indices(names))
            if inside.sum() > FEW_PIXELS:
                means[metric] = float(errors[inside].mean())
        return means
