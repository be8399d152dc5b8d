"""Targets: the maps, such as labels and stereo hints, that teach the network beside its images."""

from __future__ import annotations

from mtdepth.data.samples import Dataset
from mtdepth.data.targets.base import Target
from mtdepth.data.targets.hints import Hints
from mtdepth.data.targets.labels import Labels
from mtdepth.data.targets.motion import HintsFromBoth, MotionHints


def targets_for(dataset: Dataset, hint_range: float = 0) -> list[Target]:
    """Labels if the dataset has them, and hints unless `hint_range` is 0.

    Pairs are matched up to that disparity. Samples that have been traced use their motion.
    """
    targets: list[Target] = []
    if dataset.classes:
        targets.append(Labels(dataset.classes))
    if not hint_range:
        return targets
    if dataset.views == 1:
        return [*targets, MotionHints(dataset, dataset.classes)]
    if any(sample.moment for sample in dataset.samples):
        return [*targets, HintsFromBoth(dataset, Hints(hint_range))]
    return [*targets, Hints(hint_range)]
