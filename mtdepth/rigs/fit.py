"""How well one reading of a calibration fits the matches between a few raw pairs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mtdepth.data.checks.alignment import Alignment, offsets_of, tolerance_px
from mtdepth.geometry.camera import Camera
from mtdepth.rigs.geometry import rectify_points
from mtdepth.rigs.rig import Rig, Size

# The steady row offsets that are corrected, in row tolerances. A smaller one is not worth a
# resampling. A larger one means a knock, which will also have changed the disparities.
CORRECTED_OFFSETS = 0.4, 3.0
STEADY_WITHIN = 0.5  # of each pair's offset from the median, likewise


@dataclass(frozen=True, eq=False)
class Fit:
    rig: Rig
    size: Size  # of the raw frames
    camera: Camera  # the rectified one, in whose pixels everything is measured
    raw_points: Sequence[np.ndarray]  # each pair's `match_points`; enough of them to judge

    @cached_property
    def points(self) -> list[np.ndarray]:
        """Each pair's matches after rectification."""
        return [rectify_points(self.rig, self.size, self.camera, raw) for raw in self.raw_points]

    @cached_property
    def offsets(self) -> np.ndarray:
        """The disparity and the row offset of every match, [N, 2]."""
        return offsets_of(np.concatenate(self.points))

    @property
    def tolerance_px(self) -> float:
        return tolerance_px(self.camera.width)

    @cached_property
    def alignment(self) -> Alignment:
        return self._alignment(0.0)

    @cached_property
    def corrected(self) -> Alignment:
        """The alignment once a small steady row offset is taken away."""
        return self._alignment(self.correction_px)

    @cached_property
    def correction_px(self) -> float:
        """The row offset that the pairs share, if it is one to correct. Otherwise 0."""
        each = np.array([np.median(offsets_of(points)[:, 1]) for points in self.points])
        shared = float(np.median(each))
        steady = np.mean(abs(each - shared) < STEADY_WITHIN * self.tolerance_px) > 0.75
        low, high = CORRECTED_OFFSETS
        return shared if steady and low <= abs(shared) / self.tolerance_px <= high else 0.0

    def _alignment(self, correction_px: float) -> Alignment:
        offsets = [offsets_of(points) - (0, correction_px) for points in self.points]
        alignment = Alignment.of(offsets, self.camera.width)
        assert alignment is not None
        return alignment
