"""Any supported calibration as a checked rig or lone camera. The format is told by the content."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mtdepth.errors import UserError
from mtdepth.geometry.camera import BASELINE_RANGE_M, Camera, check_focal
from mtdepth.io.files import read_json, read_text
from mtdepth.rigs import arrays, benchmarks, colmap, kalibr, matlab, oak, opencv, orb_slam, zed
from mtdepth.rigs.documents import Document, parse_lines, parse_tree
from mtdepth.rigs.rig import (
    METRES_PER_UNIT,
    Lens,
    Rig,
    Size,
    one_camera,
    parallel_pose,
    shrink_factor,
)

LENS_MODEL_ADVICE = (
    "Give --lens_model=fisheye if cv2.fisheye made it, or --lens_model=pinhole if they are "
    "k1, k2, p1, p2."
)

Part = Path | Document  # a file, or a camera_info from a bag


def describe(paths: Sequence[Part]) -> str:
    """The calibration's name in messages."""
    return " + ".join(str(part if isinstance(part, Path) else part.path) for part in paths)


def read_rigs(
    paths: Sequence[Part],
    size: Size,
    baseline_unit: str | None = None,
    lens_model: str | None = None,
) -> list[Rig]:
    """The rig that took frames of `size`: twice, as pinhole and fisheye, if it can be either."""
    source = describe(paths)
    rig = _read(paths, size, source)
    if rig.why_not_stereo:
        raise UserError(rig.why_not_stereo)
    rig = _checked_at_size(rig, size, source)
    rig = _left_first(_in_metres(rig, baseline_unit, source), source)
    models = [lens_model or "pinhole"]
    if not lens_model and _is_ambiguous(rig.left) and _is_ambiguous(rig.right):
        models.append("fisheye")
    return [
        replace(
            rig,
            left=_with_model(rig.left, model, source),
            right=_with_model(rig.right, model, source),
        )
        for model in models
    ]


def read_lone(
    paths: Sequence[Part], size: Size, lens_model: str | None = None, undistorted: bool = False
) -> Rig:
    """The one camera that took frames of `size`: of a stereo rig, the left.

    A calibration.json gives the lens in its "raw", unless the frames are `undistorted` already.
    """
    source = describe(paths)
    rig = _read(paths, size, source, prefer_raw=not undistorted)
    if not rig.why_not_stereo:
        lens = rig.right if _second_is_left(rig) else rig.left
        rig = Rig.lone(lens, rig.sizes, "It is the left camera alone.").remarked(rig.remark)
        rig = rig.remarked(f"{source} describes a stereo rig. Its left camera is taken.")
    rig = _checked_at_size(rig, size, source)
    if not lens_model and _is_ambiguous(rig.left):
        raise UserError(
            f"{source} has 4 distortion coefficients and names no model. {LENS_MODEL_ADVICE}"
        )
    lens = _with_model(rig.left, lens_model or "pinhole", source)
    return replace(rig, left=lens, right=lens)


def _read(paths: Sequence[Part], size: Size, source: str, prefer_raw: bool = False) -> Rig:
    documents: list[Document] = []
    for path in paths:
        content = _read_file(path, size, prefer_raw) if isinstance(path, Path) else [path]
        if not isinstance(content, Rig):
            documents += content
        elif len(paths) > 1:
            raise UserError(f"{path} describes the whole rig. Give it alone to --calibration.")
        else:
            return content
    sensors = [document for document in documents if "T_BS" in document]
    return kalibr.read_sensors(sensors) if sensors else opencv.read(documents, source)


def _read_file(path: Path, size: Size, prefer_raw: bool) -> Rig | list[Document]:
    """The rig, for a format that has it in one file. Otherwise, this file's part of it."""
    if document := arrays.read_binary(path):
        return matlab.read(document) if matlab.is_struct(document) else [document]
    if colmap.is_binary(path):
        return colmap.read_binary(path)
    text = read_text(path)
    if _has_line(text, colmap.CAMERA_LINE):
        return colmap.read_lines(text, path)
    if _has_line(text, r"\[image\]"):
        return opencv.parse_ost(text, path)
    if _has_line(text, r"\[(LEFT|RIGHT)_CAM_"):
        return zed.read(parse_lines(text, path), size)
    if _has_line(text, r"cam[01]\s*="):
        return benchmarks.read_middlebury(parse_lines(text, path))
    if _has_line(text, r"(P_rect_0[0-3]|P3)[ \t]*:[ \t]*[-+\d]"):
        return benchmarks.read_kitti(path, size)
    if '"cameraData"' in text:
        return oak.read(text, path, size)
    document = parse_tree(text, path)
    if matlab.is_struct(document):
        return matlab.read(document)
    if orb_slam.is_settings(document):
        return orb_slam.read(document)
    if "cam0.camera_model" in document or "cam1.T_cn_cnm1" in document:
        return kalibr.read_camchain(document)
    if "fx" in document and text.lstrip().startswith("{"):
        return _read_ours(path, prefer_raw)
    return [document]


def _read_ours(path: Path, prefer_raw: bool) -> Rig:
    values = read_json(path)
    for key in values:
        if re.fullmatch(r"(?i)k1|d|dist\w*", key) and re.search("[1-9]", str(values[key])):
            raise UserError(
                f'{path} has "{key}" beside fx, and a calibration.json describes frames without '
                "distortion. Give the lens as camera_matrix and dist_coeffs instead."
            )
    camera = Camera.from_json(values, path, stereo="baseline_m" in values)
    lens, size, remark = Lens(camera.matrix), camera.size, ""
    if prefer_raw and (raw := camera.raw):
        lens = Lens(np.reshape(raw.matrix, (3, 3)), np.array(raw.distortion), raw.model)
        size = raw.size
        remark = f'The frames are taken as raw, and undistorted by the "raw" lens in {path}.'
    if camera.baseline_m:
        return Rig(lens, lens, parallel_pose(camera.baseline_m), "m", (np.array(size),), remark)
    refusal = one_camera(path, 'Add "baseline_m", or give one camera\'s frames as --video.')
    return Rig.lone(lens, [np.array(size)], refusal).remarked(remark)


def _has_line(text: str, start: str) -> bool:
    return bool(re.search(rf"(?im)^[ \t]*{start}", text))


def _checked_at_size(rig: Rig, size: Size, source: str) -> Rig:
    _check_last_rows(rig, source)
    rig = _at_size(rig, size, source)
    _check_matrices(rig, size, source)
    return rig


def _at_size(rig: Rig, size: Size, source: str) -> Rig:
    """The rig for frames of `size`, which is the calibrated one or a whole fraction of it."""
    factor = shrink_factor(rig.sizes[0], size) if rig.sizes else 1
    for width, height in rig.sizes:
        if factor is None or shrink_factor((width, height), size) != factor:
            fix = "Give the calibration for this image size, or frames at the calibrated size."
            if (2 * width, height) == size:
                fix = "If each frame holds both views, give them as --side_by_side."
            raise UserError(
                f"{source} is for images of {width:g}x{height:g}, and each view is "
                f"{size[0]}x{size[1]}. {fix}"
            )
    if factor is None or factor == 1:
        return rig
    left, right = rig.left.scaled(1 / factor), rig.right.scaled(1 / factor)
    return replace(rig, left=left, right=right, shrunk_by=factor).remarked(
        f"The frames are 1/{factor} of the size in {source}, and are taken as scaled down."
    )


def _check_last_rows(rig: Rig, source: str) -> None:
    for lens in rig.left, rig.right:
        if np.allclose(lens.matrix[2], [0, 0, 1], atol=1e-3):
            continue
        fix = "Correct it there."
        if np.allclose(lens.matrix[:, 2], [0, 0, 1], atol=1e-3):
            fix = (
                "It is transposed, as MATLAB's IntrinsicMatrix is, and then so is "
                "RotationOfCamera2: transpose both camera matrices and R."
            )
        raise UserError(
            f"{source}: a camera matrix must be [fx 0 cx; 0 fy cy; 0 0 1], and one does not end "
            f"in 0 0 1. {fix}"
        )


def _check_matrices(rig: Rig, size: Size, source: str) -> None:
    for lens in rig.left, rig.right:
        fx, fy, _ = lens.matrix.diagonal()
        check_focal(fx, size[0], source)
        check_focal(fy, size[0], source)
    centre = (rig.left.matrix[:2, 2] + rig.right.matrix[:2, 2]) / 2
    off_centre = centre / size - 0.5
    # A resize moves the principal point the same way on both axes, which real lenses seldom do.
    resized = abs(off_centre).min() > 0.07 and off_centre.prod() > 0
    if not rig.sizes and (resized or abs(off_centre).max() > 0.15):
        raise UserError(
            f"{source} seems to be for another image size, about {2 * centre[0]:.0f}x"
            f"{2 * centre[1]:.0f} by its principal point, and each view is {size[0]}x{size[1]}. "
            "State the calibrated size in it as image_width and image_height, or give the "
            "calibration for this size."
        )


def _in_metres(rig: Rig, baseline_unit: str | None, source: str) -> Rig:
    if rig.baseline < 1e-6:
        raise UserError(
            f"{source} puts both cameras in one place: it is one camera twice, or two that were "
            "calibrated apart. Give a stereo calibration."
        )
    unit = rig.unit or baseline_unit
    if unit is None:
        raise UserError(
            f"{source} does not say in which unit the cameras are {rig.baseline:.4g} apart. Give "
            "--baseline_unit=m, cm or mm: the unit of the calibration board's square size."
        )
    baseline_m, (low, high) = rig.baseline * METRES_PER_UNIT[unit], BASELINE_RANGE_M
    if not low <= baseline_m <= high:
        fix = f"This format is in {unit}: correct the file" if rig.unit else "Check --baseline_unit"
        raise UserError(
            f"{source}: a baseline of {rig.baseline:.4g} {unit} is implausible (expected {low:g} "
            f"to {high:g} m). {fix}."
        )
    if baseline_unit not in (None, unit):
        rig = rig.remarked(f"The format of {source} is in {unit}, so --baseline_unit is ignored.")
    pose = rig.pose.copy()
    pose[:3, 3] *= METRES_PER_UNIT[unit]
    return replace(rig, pose=pose, unit="m")


def _left_first(rig: Rig, source: str) -> Rig:
    x, y, z = rig.pose[:3, 3]
    if abs(x) < max(abs(y), abs(z)):
        raise UserError(
            f"{source} has one camera above or behind the other (T = {x:.3g}, {y:.3g}, {z:.3g} m). "
            "Mount them side by side, or turn the frames by 90 degrees and calibrate on those."
        )
    if not _second_is_left(rig):
        return rig
    pose = np.linalg.inv(rig.pose)
    rig = replace(rig, left=rig.right, right=rig.left, pose=pose, listed_right_first=True)
    return rig.remarked(f"By its position, the second camera in {source} is the left one.")


def _second_is_left(rig: Rig) -> bool:
    x, y, z = rig.pose[:3, 3]
    return bool(x >= max(abs(y), abs(z)) and x > 0)


def _is_ambiguous(lens: Lens) -> bool:
    return lens.model is None and lens.distortion.size == 4 and bool(lens.distortion.any())


def _with_model(lens: Lens, default: str, source: str) -> Lens:
    if (lens.model or default) == "pinhole":
        return replace(lens, model="pinhole")
    if lens.distortion[4:].any():
        raise UserError(
            f"{source} has {lens.distortion.size} distortion coefficients, and a fisheye has 4. "
            "Check its distortion model, and --lens_model."
        )
    return Lens(lens.matrix, lens.distortion[:4], "fisheye")
