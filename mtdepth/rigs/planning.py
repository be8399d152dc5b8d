"""Reading each recording's calibration, and making sure that all are of one camera."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.io.files import real_path
from mtdepth.rigs import verify
from mtdepth.rigs.calibration import Part, describe, read_lone, read_rigs
from mtdepth.rigs.destination import APART, Destination
from mtdepth.rigs.geometry import Rectification
from mtdepth.rigs.recording import Recording
from mtdepth.rigs.writing import Plan

log = logging.getLogger(__name__)


def plan_all(
    recordings: Sequence[Recording],
    calibration: Sequence[Path],
    destination: Destination,
    baseline_unit: str | None,
    lens_model: str | None,
) -> list[Plan]:
    """Plans that all lead to one camera: the destination's, or else the first recording's."""
    plans = []
    remarks = set()
    camera, owner = destination.camera, str(destination.path)
    for recording in recordings:
        parts = _calibration_of(recording, calibration, destination)
        if recording.is_stereo:
            plan = _plan_stereo(recording, parts, baseline_unit, lens_model)
        else:
            plan = _plan_lone(recording, parts, lens_model)
        own = plan.rectification.camera.check(describe(parts), recording.is_stereo)
        if camera is None:
            camera, owner = own, recording.source
        elif shared := plan.rectification.into(camera):
            plan = replace(plan, rectification=shared)
        else:
            raise UserError(
                f"{recording.source}, with {describe(parts)}, has another camera or calibration "
                f"than {owner}: {_summary(own)}, against {_summary(camera)}. {APART}"
            )
        if (remark := plan.rectification.rig.remark) and remark not in remarks:
            log.warning("%s", remark)
            remarks.add(remark)
        plans.append(plan)
    return plans


def _calibration_of(
    recording: Recording, given: Sequence[Path], destination: Destination
) -> Sequence[Part]:
    if given or recording.calibration:
        return given or recording.calibration
    if destination.camera and not recording.is_stereo:
        return [destination.path / CALIBRATION]
    raise UserError(
        f"--calibration is required: {recording.source} has none of its own. See "
        "docs/calibration-files.md for the files that can be read."
    )


def _plan_stereo(
    recording: Recording, parts: Sequence[Part], baseline_unit: str | None, lens_model: str | None
) -> Plan:
    samples = recording.samples()
    shape = samples[0].views[0].shape
    rigs = read_rigs(parts, (shape[1], shape[0]), baseline_unit, lens_model)
    rectification, alignment = verify.choose(rigs, samples, describe(parts), recording.source)
    if len(rigs) > 1:
        log.info("The rows line up best as a %s lens.", rectification.rig.left.model)
    return Plan(recording, rectification, shape, alignment)


def _plan_lone(recording: Recording, parts: Sequence[Part], lens_model: str | None) -> Plan:
    shape = recording.samples(1)[0].views[0].shape
    size = shape[1], shape[0]
    rig = read_lone(parts, size, lens_model, undistorted=_is_output_of(parts[0], recording))
    rectification = Rectification.of(rig, size)
    if rectification is None:
        raise UserError(
            f"By {describe(parts)}, the camera has no usable view straight ahead. Check its "
            "distortion and principal point, or calibrate again."
        )
    return Plan(recording, rectification, shape, None)


def _is_output_of(calibration: Part, recording: Recording) -> bool:
    """Whether the frames are from the stereo or video folder whose calibration this is."""
    if not isinstance(calibration, Path) or recording.is_stream:
        return False
    folders = (real_path(calibration.parent / name) for name in ("frames", "left"))
    return any(real_path(recording.path).is_relative_to(folder) for folder in folders)


def _summary(camera: Camera) -> str:
    width, height = (camera.raw or camera).size
    fx, _, cx, _, _, cy, *_ = camera.raw.matrix if camera.raw else camera.matrix.ravel()
    k1 = camera.raw.distortion[0] if camera.raw else 0
    text = f"{width}x{height} with fx {fx:.2f}, cx {cx:.2f}, cy {cy:.2f}, k1 {k1:.4f}"
    return f"{text}, baseline {camera.baseline_m:.4f} m" if camera.baseline_m else text
