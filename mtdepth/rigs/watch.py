"""Measuring every rectified pair, since a rig can fall out of step or be knocked at any frame."""

from __future__ import annotations

import collections
import logging
from collections.abc import Iterable
from typing import NamedTuple

from mtdepth.data.checks import motion
from mtdepth.data.checks.alignment import Alignment, tolerance_px
from mtdepth.data.checks.verdicts import Fault, judge_pair
from mtdepth.errors import UserError, first_few
from mtdepth.geometry.camera import Camera
from mtdepth.rigs.geometry import Views

log = logging.getLogger(__name__)

WINDOW, MAX_FAULTS = 20, 2  # more faults than this among so many pairs are no accident
RECOVERY = 5  # the sound pairs that must follow the last fault, for it to be a lone one
_ADVICE = {
    "out of step": motion.ADVICE,
    "unrectified": "The cameras fell out of step, or one was knocked and needs calibrating again.",
    "swapped": "The cameras are swapped there, or out of step.",
    "identical": "Give the frames of two cameras.",
    "unrelated": "Check that neither lens is covered.",
}


class Verdict(NamedTuple):
    source: str  # the pair, for messages
    fault: Fault | None

    @property
    def misaligned(self) -> bool:
        return self.fault is not None and self.fault.kind != "unrelated"


def find_fault(views: Views, camera: Camera, usual: Alignment) -> Fault | None:
    """What is wrong with one rectified pair. `usual` is the alignment of the sample pairs."""
    # Single pairs scatter, so a rig that only just passed gets more room.
    max_row_offset_px = max(tolerance_px(camera.width), 2 * usual.row_offset_px)
    left, right = views
    return judge_pair(left, right, max_row_offset_px, camera, usual.disparity_px[1]).fault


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
        f"{_ADVICE[first.fault.kind]} Nothing was written; the part before that can be rectified "
        "alone."
    )
