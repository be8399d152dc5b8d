"""Measuring a calibration on a few pairs, and saying why it fails."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mtdepth.data.checks import motion
from mtdepth.data.checks.alignment import MIN_MATCHES, Alignment, match_points, offsets_of
from mtdepth.errors import UserError
from mtdepth.io.parallel import thread_map
from mtdepth.rigs import mistakes
from mtdepth.rigs.calibration import LENS_MODEL_ADVICE
from mtdepth.rigs.fit import Fit
from mtdepth.rigs.geometry import Rectification, rectify_points
from mtdepth.rigs.recording import Loaded
from mtdepth.rigs.rig import Rig, Size, rigid_pose

CLEAR_MARGIN_PX = 0.2  # the difference in row offset that tells one lens model from the other


def choose(
    rigs: Sequence[Rig], samples: Sequence[Loaded], calibration: str, frames: str
) -> tuple[Rectification, Alignment]:
    """The rectification, among a calibration's lens models, that aligns the sample pairs."""
    height, width = samples[0].views[0].shape[:2]
    size = width, height
    options = [Rectification.of(rig, size) for rig in rigs]
    no_view = UserError(
        f"By {calibration}, the cameras have no view in common straight ahead. Check its "
        "distortion and rotation, or calibrate again."
    )
    if not any(options):
        raise no_view
    matches = list(thread_map(lambda sample: match_points(*sample.views), samples))
    as_they_are = Alignment.of([offsets_of(points) for points in matches], width)
    if as_they_are and (fault := as_they_are.fault()) and fault[0] == "identical":
        raise UserError(f"{frames}: {fault[1]}. Give the frames of two cameras.")
    fits = [fit for option in options if option and (fit := _fit(option, size, matches))]
    if not fits:
        raise UserError(
            f"Too few features match between the views of {frames} to check {calibration}. Give "
            "simultaneous frames of a scene with texture, from the rig that was calibrated."
        )
    best, *others = sorted(fits, key=lambda fit: fit.corrected.row_offset_px)
    if cause := _diagnose(best, rigs, calibration, frames):
        raise UserError(f"{cause} {best.rig.remark}".strip())
    clear_px = best.corrected.row_offset_px + CLEAR_MARGIN_PX
    if any(other.corrected.row_offset_px < clear_px for other in others):
        raise UserError(
            f"{calibration} has 4 distortion coefficients and names no model, and the frames fit "
            f"both. {LENS_MODEL_ADVICE}"
        )
    rectification = Rectification.of(_corrected_rig(best), size)
    if rectification is None:
        raise no_view
    final = replace(best, rig=rectification.rig, camera=rectification.camera)
    return rectification, final.alignment


def _fit(option: Rectification, size: Size, matches: Sequence[np.ndarray]) -> Fit | None:
    """The fit of the matches that a rectified view holds. None if no pair has enough."""
    visible = []
    for raw in matches:
        if len(raw) >= MIN_MATCHES:
            left = rectify_points(option.rig, size, option.camera, raw)[:, :2]
            visible.append(raw[((left >= 0) & (left < option.camera.size)).all(axis=1)])
    usable = [points for points in visible if len(points) >= MIN_MATCHES]
    return Fit(option.rig, size, option.camera, usable) if usable else None


def _diagnose(given: Fit, rigs: Sequence[Rig], calibration: str, frames: str) -> str | None:
    """Why the calibration cannot be used as given, or None if it can."""
    fault = given.corrected.fault()
    if mistake := mistakes.likeliest(given, rigs):
        before, after = given.alignment, mistake.fit.alignment
        impossible = before.disparity_fault()
        evidence = f"As given, matching rows are {before.row_offset_px:.2f} px apart"
        evidence += f" and {impossible[1]}" if impossible else ""
        return (
            f"{frames}, with {calibration}: {' Also, '.join(mistake.causes)} {evidence}. With "
            f"that mended, rows are {after.row_offset_px:.2f} px apart."
        )
    late = sum(motion.out_of_step(points, given.camera) for points in given.points)
    # A few late pairs are left to the check of every pair, which can say where they start.
    if late and (fault or late > len(given.points) / 2):
        return (
            f"{frames} are not simultaneous: in {late} of {len(given.points)} sample pairs, "
            f"{motion.EVIDENCE}. {motion.ADVICE}"
        )
    if not fault:
        return None
    state = "raw" if given.camera.raw else "already rectified, as it says,"
    return (
        f"{calibration} does not fit {frames}: after rectification, {fault[1]}. Check that it is "
        f"this rig's, at this image size, and that the frames are {state} and simultaneous. If "
        "the rig was knocked, calibrate again."
    )


def _corrected_rig(fit: Fit) -> Rig:
    """The rig without its steady row offset. Only the right camera moves, so `raw` stays true."""
    if not fit.correction_px:
        return fit.rig

    def nudged(pixels: float) -> Rig:
        if not fit.camera.raw:  # rectified frames are only shifted, so the left keeps its pixels
            return replace(fit.rig, right=fit.rig.right.shifted(0, pixels))
        pitch = rigid_pose(np.array([pixels / fit.camera.fy, 0, 0]), np.zeros(3), "")
        return replace(fit.rig, pose=pitch @ fit.rig.pose)

    gain = float(np.median((replace(fit, rig=nudged(1)).offsets - fit.offsets)[:, 1]))
    return nudged(-fit.correction_px / gain).remarked(
        f"The right view's rows were a steady {abs(fit.correction_px):.1f} px off, which is "
        "corrected. If the rig has also shifted sideways, which no image shows, far depths are "
        "off: check one against a known distance."
    )
