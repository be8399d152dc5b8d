"""Measuring every rectified pair, since a rig can fall out of step or be knocked at any frame."""

from __future__ import annotations

import collections
import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mtdepth.camera import Camera
from mtdepth.data.alignment import MIN_MATCHES, Alignment, match_points, offsets_of, tolerance_px
from mtdepth.errors import UserError, first_few
from mtdepth.rigs import motion, tracking
from mtdepth.rigs.geometry import Views
from mtdepth.rigs.regression import robust_slope

log = logging.getLogger(__name__)

WINDOW, MAX_FAULTS = 20, 2  # more faults than this among so many pairs are no accident
RECOVERY = 5  # the sound pairs that must follow the last fault, for it to be a lone one
_RICH_CORNERS = 100  # a view with as many should have matches
_CHANCE_SCATTER = 5  # row tolerances


class Fault(NamedTuple):
    evidence: str
    advice: str


class Verdict(NamedTuple):
    source: str  # the pair, for messages
    fault: Fault | None

    @property
    def misaligned(self) -> bool:
        return self.fault not in (None, _UNRELATED)


_MOVED = "The cameras fell out of step, or one was knocked and needs calibrating again."
_UNRELATED = Fault("nothing matches between the views", "Check that neither lens is covered.")


def find_fault(views: Views, camera: Camera, usual: Alignment) -> Fault | None:
    """What is wrong with one rectified pair. `usual` is the alignment of the sample pairs."""
    # Tracking takes a twentieth of SIFT's time, and clears nearly every sound pair.
    points = tracking.track_points(*views, usual.disparity_px[1])
    if len(points) >= motion.MIN_MATCHES and not _judge(points, camera, usual):
        return None
    points = match_points(*views)
    if len(points) >= MIN_MATCHES and _agree(points, camera):
        return _judge(points, camera, usual)
    textured = any(tracking.count_corners(view) >= _RICH_CORNERS for view in views)
    return _UNRELATED if textured else None


def _agree(points: np.ndarray, camera: Camera) -> bool:
    """Whether most matches are real, and not chance ones on noise or a repeating pattern."""
    rows = offsets_of(points)[:, 1]
    fit = robust_slope(rows, [points[:, 0], points[:, 1]])
    return fit.scatter_px < _CHANCE_SCATTER * tolerance_px(camera.width)


def _judge(points: np.ndarray, camera: Camera, usual: Alignment) -> Fault | None:
    alignment = Alignment.of([offsets_of(points)], camera.width)
    assert alignment is not None
    tolerance = tolerance_px(camera.width)
    if motion.out_of_step(points, camera):
        return Fault(motion.EVIDENCE, motion.ADVICE)
    # Single pairs scatter, so a rig that only just passed gets more room.
    if alignment.row_offset_px > max(tolerance, 2 * usual.row_offset_px):
        return Fault(f"matching rows are {alignment.row_offset_px:.1f} px apart", _MOVED)
    kind, evidence = alignment.disparity_fault() or ("", "")
    if kind == "swapped":
        return Fault(evidence, "The cameras are swapped there, or out of step.")
    # A far scene has little parallax, but one frame given twice has none at all.
    if kind == "identical" and alignment.row_offset_px < 0.01 * tolerance:
        return Fault(evidence, "Give the frames of two cameras.")
    return None


def count_sound(verdicts: Iterable[Verdict]) -> int:
    """The number of pairs without a fault. Lone faults are reported, and a run is refused.

    So is a fault at the very end: the pairs near such faults are likely wrong as well, by less than
    can be measured. Where nothing matches, as behind a wiper, every such pair is found.
    """
    sound = 0
    left_out: list[Verdict] = []
    recent: collections.deque[Verdict] = collections.deque(maxlen=WINDOW)
    for verdict in verdicts:
        recent.append(verdict)
        if not verdict.fault:
            sound += 1
            continue
        left_out.append(verdict)
        run = [each for each in recent if each.misaligned]
        if len(run) > MAX_FAULTS:
            raise _refusal(run[0])
    if any(each.misaligned for each in list(recent)[-RECOVERY:]):
        raise _refusal(next(each for each in recent if each.misaligned))
    if len(left_out) >= max(1, sound):
        raise _refusal(left_out[0])
    if left_out:
        faults = [f"{source}: {fault.evidence}" for source, fault in left_out if fault]
        log.warning("Left out %s of the pairs (%s).", f"{len(faults):,}", first_few(faults, 2))
    return sound


def _refusal(first: Verdict) -> UserError:
    assert first.fault is not None
    return UserError(
        f"The pairs go wrong at or shortly before {first.source}: {first.fault.evidence}. "
        f"{first.fault.advice} Nothing was written; the part before that can be rectified alone."
    )
