"""Targets: the maps, such as labels and stereo hints, that teach the network beside its images."""

from __future__ import annotations

from mtdepth.data.samples import Dataset
from mtdepth.data.targets.base import Target
from mtdepth.data.targets.hints import Hints
from mtdepth.data.targets.labels import Labels


def targets_for(dataset: Dataset, hint_range: float = 0) -> list[Target]:
    """Labels if the dataset has them, and hints up to the disparity `hint_range` unless it is 0."""
    targets: list[Target] = []
    if dataset.classes:
        targets.append(Labels(dataset.classes))
    if hint_range:
        targets.append(Hints(hint_range))
    return targets
