"""The usual mistakes with a calibration, weighed against the reading as given.

Rows that line up to within a pixel do not prove the metres. A turn of 0.7 degrees about the
vertical moves the rows by a third of a pixel, and can halve the depth of a far wall. But each
mistake leaves its own pattern in the row offsets, which hundreds of matches show clearly.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mtdepth.data.checks.regression import robust_slope
from mtdepth.rigs.fit import Fit
from mtdepth.rigs.rig import Lens, Rig, Size, parallel_pose

# Lengths are in row tolerances.
MIN_PATTERN = 0.08  # the deviation of a pattern that a good calibration's own errors cannot fake
STRONG_PATTERN = 0.4  # one that counts even if the mistake leaves a larger steady offset
MIN_OFFSET = 0.3  # likewise, a steady offset
SAME_DISPARITY = 0.25  # two readings this close give the same metres
PATTERN_STRENGTHS = 0.75, 1.33  # found in the matches, where the mistake predicts 1
RARE_HANDICAP = 1.5  # how much better a rare mistake must fit than a common one, to be named

_SWAPPED = "the cameras are swapped. Exchange --left and --right, or add or remove --swap_sides."
_RECTIFIED = (
    "the frames are already rectified: they line up better as they are than after rectification. "
    "Give the raw frames, or the rectified camera as a calibration.json."
)
_TRANSPOSED = (
    "the rotation R is transposed, as MATLAB's RotationOfCamera2 is. Transpose R, and leave T."
)
_INVERSE = (
    "the pose is the inverse one, or the two cameras' matrices are exchanged. R and T must take "
    "the first camera's coordinates to the second's, as cv2.stereoCalibrate gives them."
)
_NEGATED = "the translation T has the wrong sign. Negate T, and leave R."
_CROPPED = (
    "the frames are cropped from the calibrated size, not scaled down. Give the calibration for "
    "this image size."
)


@dataclass(frozen=True)
class Mistake:
    causes: tuple[str, ...]  # each with its fix
    fit: Fit  # with the mistake undone


def likeliest(given: Fit, rigs: Sequence[Rig]) -> Mistake | None:
    """The mistake that fits clearly better than `given`, if any. `rigs` are its lens models."""
    possible = [each for each in _mistakes(given, rigs) if not each.fit.alignment.disparity_fault()]
    if not any(_beats(mistake, given) for mistake in possible):
        return None
    if any(each.causes == (_SWAPPED,) and not each.fit.corrected.fault() for each in possible):
        possible = [each for each in possible if len(each.causes) == 1]

    def rank(mistake: Mistake) -> float:
        """The row offset, with a handicap for each thing that makes the mistake a rare one."""
        rare = len(mistake.causes) - 1
        if (mistake.causes[-1] in (_INVERSE, _NEGATED)) != given.rig.listed_right_first:
            rare += 1
        rows_px = mistake.fit.corrected.row_offset_px + 0.1 * abs(mistake.fit.correction_px)
        return rows_px * RARE_HANDICAP**rare

    return min(possible, key=rank)


def _mistakes(given: Fit, rigs: Sequence[Rig]) -> Iterator[Mistake]:
    exchanged = [np.roll(points, 2, axis=1) for points in given.raw_points]
    for rig in rigs:
        yield Mistake((_SWAPPED,), replace(given, rig=rig, raw_points=exchanged))
        for cause, mended in _mended_rigs(rig, given.size):
            yield Mistake((cause,), replace(given, rig=mended))
            yield Mistake((_SWAPPED, cause), replace(given, rig=mended, raw_points=exchanged))


def _mended_rigs(rig: Rig, size: Size) -> Iterator[tuple[str, Rig]]:
    ideal = Lens(rig.left.matrix)
    yield _RECTIFIED, replace(rig, left=ideal, right=ideal, pose=parallel_pose(rig.baseline))
    transposed = rig.pose.copy()
    transposed[:3, :3] = rig.pose[:3, :3].T
    yield _TRANSPOSED, replace(rig, pose=transposed)
    # Both of these put the second camera on the left, so the reader has exchanged the lenses.
    yield _INVERSE, replace(rig, left=rig.right, right=rig.left)
    negated = np.linalg.inv(rig.pose)
    negated[:3, 3] *= -1
    yield _NEGATED, replace(rig, left=rig.right, right=rig.left, pose=negated)
    if rig.shrunk_by > 1:
        margin = np.multiply(size, (rig.shrunk_by - 1) / 2)
        left, right = (
            lens.scaled(rig.shrunk_by).shifted(*-margin) for lens in (rig.left, rig.right)
        )
        yield _CROPPED, replace(rig, left=left, right=right)


def _beats(mistake: Mistake, given: Fit) -> bool:
    rival = mistake.fit
    rows_px, given_rows_px = rival.corrected.row_offset_px, given.corrected.row_offset_px
    given_is_impossible = given.alignment.disparity_fault() is not None
    if mistake.causes == (_SWAPPED,):
        # The right way round need not be good to be the first thing to mend.
        if given_is_impossible:
            return rows_px < 2 * max(given_rows_px, given.tolerance_px)
        if given_rows_px > max(2 * rows_px, given.tolerance_px):
            return True
    if rival.corrected.fault():
        return False
    return given_is_impossible or _explains_the_rows(rival, given)


def _explains_the_rows(rival: Fit, given: Fit) -> bool:
    """Whether the row offsets as given are those that the rival's mistake would cause."""
    tolerance = given.tolerance_px
    disparity_change, predicted = (given.offsets - rival.offsets).T
    harmless = np.median(abs(disparity_change)) < SAME_DISPARITY * tolerance
    if harmless and not given.corrected.fault():
        return False
    rows, rival_rows = given.offsets[:, 1], rival.offsets[:, 1]
    real = abs(rival_rows - rival.correction_px) < 2 * tolerance
    real |= abs(rows - given.correction_px) < 2 * tolerance  # wrong matches fit neither
    pattern = np.std(predicted[real]) / tolerance
    if pattern < STRONG_PATTERN and rival.alignment.row_offset_px > given.alignment.row_offset_px:
        return False
    strength = robust_slope(rows[real], [predicted[real]])
    low, high = PATTERN_STRENGTHS
    nearer_to_one = strength.value - 3 * strength.error > 0.5
    nearer_to_zero = strength.value + 2 * strength.error < 0.5
    if pattern > MIN_PATTERN and low < strength.value < high and nearer_to_one:
        return True
    if nearer_to_zero:
        return False
    # The pattern does not tell, so only a steady offset that vanishes counts.
    offset, rival_offset = abs(np.median(rows[real])), abs(np.median(rival_rows[real]))
    return bool(offset > max(MIN_OFFSET * tolerance, 4 * rival_offset))
