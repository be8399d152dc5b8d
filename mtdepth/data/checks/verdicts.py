"""Judging one stereo pair: is it rectified, the right way round, and of one scene and moment?"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mtdepth.data.checks import motion, tracking
from mtdepth.data.checks.alignment import (
    MIN_MATCHES,
    Alignment,
    match_points,
    offsets_of,
    tolerance_px,
)
from mtdepth.data.checks.regression import robust_slope
from mtdepth.geometry.camera import Camera

CHANCE_SCATTER = 5  # row tolerances

# Each kind of fault, as it reads after "The pair is", and its fix.
_TEXTS = {
    "unrectified": "not rectified: {}. Rectify simultaneous frames with mtdepth rectify.",
    "swapped": "swapped, left for right: {}. Exchange the two views.",
    "converging": "without zero disparity at infinity: {}. Rectify with mtdepth rectify.",
    "identical": "identical in both views: {}. Use the second camera's images as right views.",
    "out of step": f"not simultaneous: {{}}. {motion.ADVICE}",
    "unrelated": "not of one scene: {}. Check the views' names, and that no lens is covered.",
}


class Fault(NamedTuple):
    kind: str
    evidence: str

    def __str__(self) -> str:
        return _TEXTS[self.kind].format(self.evidence)


class Verdict(NamedTuple):
    measured: bool  # False if there is too little texture to tell
    fault: Fault | None = None


def judge_pair(
    left: np.ndarray,
    right: np.ndarray,
    max_row_offset_px: float,
    camera: Camera | None = None,
    usual_disparity_px: float = 0,
) -> Verdict:
    """With a `camera`, it also tests whether the rig moved between the two views."""
    width = left.shape[1]

    def fault_of(points: np.ndarray) -> Fault | None:
        if camera and motion.out_of_step(points, camera):
            return Fault("out of step", motion.EVIDENCE)
        return _gross_fault(points, width, max_row_offset_px)

    # Tracking takes a twentieth of SIFT's time, and clears nearly every sound pair.
    tracked = tracking.track_points(left, right, usual_disparity_px)
    is_tracked = len(tracked) >= motion.MIN_MATCHES
    if is_tracked and not fault_of(tracked):
        return Verdict(measured=True)
    matched = match_points(left, right)
    if len(matched) >= MIN_MATCHES and _agree(matched, width):
        return Verdict(True, fault_of(matched))
    # On faint texture, noise scatters the tracks' rows, but does not turn their direction.
    if is_tracked and (fault := _gross_fault(tracked, width, np.inf)):
        return Verdict(True, fault)
    if tracking.has_detail(left) or tracking.has_detail(right):
        return Verdict(True, Fault("unrelated", "nothing matches between the views"))
    return Verdict(measured=False)


def _agree(points: np.ndarray, width: int) -> bool:
    """Whether most matches are real, and not chance ones on noise or a repeating pattern."""
    rows = offsets_of(points)[:, 1]
    fit = robust_slope(rows, [points[:, 0], points[:, 1]])
    return fit.scatter_px < CHANCE_SCATTER * tolerance_px(width)


def _gross_fault(points: np.ndarray, width: int, max_row_offset_px: float) -> Fault | None:
    """The faults that one pair proves. A far scene or a repeating pattern can look like others."""
    alignment = Alignment.of([offsets_of(points)], width)
    assert alignment is not None
    if alignment.row_offset_px > max_row_offset_px:
        return Fault("unrectified", f"matching rows are {alignment.row_offset_px:.1f} px apart")
    kind, evidence = alignment.disparity_fault() or ("", "")
    # A far scene has little parallax, but one frame given twice has none at all.
    is_a_copy = kind == "identical" and alignment.row_offset_px < 0.01 * tolerance_px(width)
    return Fault(kind, evidence) if kind == "swapped" or is_a_copy else None
