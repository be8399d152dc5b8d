"""The error that a model expects, beside the error that it makes."""

from __future__ import annotations

import numpy as np

from mtdepth.evaluation.breakdown import Breakdown
from mtdepth.evaluation.depth_scorer import DepthFrame

EDGES = np.geomspace(0.02, 0.64, 11)  # of the uncertainty's bins
MIN_SHARE = 0.002  # of the pixels, for a bin to be shown


class Calibration:
    def __init__(self) -> None:
        names = [str(index) for index in range(len(EDGES) + 1)]
        self._expected, self._made = Breakdown(names, names), Breakdown(names, names)

    def add(self, frame: DepthFrame) -> None:
        if frame.uncertainty is not None:
            bins = np.digitize(frame.uncertainty, EDGES)
            self._expected.add(bins, frame.uncertainty)
            self._made.add(bins, frame.errors)

    def points(self) -> dict[float, float]:
        """For pixels of like uncertainty: its mean, and their abs_rel."""
        pairs = zip(self._expected.groups(), self._made.groups(), strict=True)
        return {said.abs_rel: made.abs_rel for said, made in pairs if made.share >= MIN_SHARE}
