"""Scoring a dataset's frames against their true labels."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mtdepth.core.classes import IGNORE, ClassTable
from mtdepth.data.labels import indices_in, read_labels, refuse_lost_class
from mtdepth.data.samples import Dataset
from mtdepth.evaluation.bench import require_truth
from mtdepth.evaluation.breakdown import class_keys
from mtdepth.images import resize_nearest
from mtdepth.metrics import Confusion

log = logging.getLogger(__name__)


class LabelScorer:
    """`score` may run on any thread. Give its results to `add`."""

    def __init__(
        self, dataset: Dataset, truth: ClassTable, files: Sequence[Path], own: ClassTable
    ) -> None:
        self._root, self._classes, self._files = dataset.root, truth, files
        by_name = [truth.names.index(name) if name in truth.names else IGNORE for name in own.names]
        self._translation = np.full(256, IGNORE, np.uint8)
        self._translation[: len(own)] = by_name
        self._confusion = Confusion(len(truth))
        self._found: set[int] = set()

    @classmethod
    def of(cls, dataset: Dataset, own: ClassTable | None) -> LabelScorer | None:
        """None if the model has no classes of its `own`, or the dataset no true labels of them."""
        truth = dataset.layout.true_labels(dataset) if own else None
        if not (truth and own):
            return None
        classes, files = truth
        if not set(own.names) & set(classes.names):
            log.warning("The model and the truth share no class name, so there is no mIoU.")
            return None
        require_truth(files, "the dataset's label archive")
        return cls(dataset, classes, files, own)

    def score(self, index: int, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true labels, and the predicted ones in the truth's classes and size."""
        truth = read_labels(self._files[index], self._classes)
        return truth, resize_nearest(self._translation[labels], *truth.shape)

    def add(self, frame: tuple[np.ndarray, np.ndarray]) -> None:
        self._confusion.add(*frame)
        self._found.update(indices_in(frame[0]))

    def result(self) -> dict[str, float]:
        refuse_lost_class(self._classes, self._found, self._root)
        if not self._confusion.counts.any():
            return {}
        keys = class_keys(self._classes.names)
        iou = {f"iou_{keys[index]}": value for index, value in self._confusion.iou().items()}
        return {"miou": self._confusion.mean_iou(), "classes_scored": len(iou), **iou}
