"""The calibration files of the Middlebury, KITTI and KITTI-360 stereo benchmarks."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from mtdepth.data.layouts.kitti import read_calibration
from mtdepth.errors import UserError
from mtdepth.rigs.documents import Document
from mtdepth.rigs.rig import Lens, Rig, Size, one_camera, parallel_pose, rigid_pose, shrink_factor


def read_middlebury(document: Document) -> Rig:
    """A rectified pair whose principal points lie `doffs` pixels apart."""
    left = document.numbers("cam0", 9).reshape(3, 3)
    size = np.array([document.number("width"), document.number("height")])
    if "cam1" not in document:
        refusal = one_camera(document.path, "Give the whole file, with cam0 and cam1.")
        return Rig.lone(Lens(left), [size], refusal)
    right = document.numbers("cam1", 9).reshape(3, 3)
    offset = right[0, 2] - left[0, 2]
    if abs(document.number("doffs", offset) - offset) > 0.5:
        raise UserError(
            f"{document.path}: doffs must be cam1's cx minus cam0's, {offset:g}. Correct it there."
        )
    return Rig(Lens(left), Lens(right), parallel_pose(document.number("baseline")), "mm", (size,))


def read_kitti(path: Path, size: Size) -> Rig:
    """The colour pair: before rectification if the frames have that size, otherwise after."""
    values = read_calibration(path)
    document = Document(path, ((key, list(map(str, row))) for key, row in values.items()))
    # KITTI's cameras 00 and 01 are grey. KITTI-360 has only those two, in colour.
    is_kitti = any(key in document for key in ("P_rect_02", "P_rect_03", "P3"))
    names = ("02", "03") if is_kitti else ("00", "01")
    raw_size, rectified_size = f"S_{names[0]}", f"S_rect_{names[0]}"
    sizes = (document.numbers(rectified_size, 2),) if rectified_size in document else ()
    if raw_size in document and shrink_factor(document.numbers(raw_size, 2), size):
        (left, first), (right, second) = (_raw_camera(document, name) for name in names)
        pose = second @ np.linalg.inv(first)
        return Rig(left, right, pose, "m", (document.numbers(raw_size, 2),))
    keys = ["P2", "P3"] if "P2" in document else [f"P_rect_{name}" for name in names]
    first = document.numbers(keys[0], 12).reshape(3, 4)
    if keys[1] not in document:
        refusal = one_camera(path, f"Give the whole file, with {keys[0]} and {keys[1]}.")
        return Rig.lone(Lens(first[:, :3]), sizes, refusal)
    second = document.numbers(keys[1], 12).reshape(3, 4)
    baseline_m = (first[0, 3] - second[0, 3]) / max(first[0, 0], 1)
    return Rig(Lens(first[:, :3]), Lens(second[:, :3]), parallel_pose(baseline_m), "m", sizes)


def _raw_camera(document: Document, name: str) -> tuple[Lens, np.ndarray]:
    """A camera's lens, and the pose that takes camera 00's coordinates to its own."""
    matrix, distortion, rotation, translation = (
        document.numbers(f"{key}_{name}", count)
        for key, count in zip("KDRT", (9, 5, 9, 3), strict=True)
    )
    pose = rigid_pose(rotation, translation, f"{document.path}: R_{name}")
    matrix[8] = 1  # KITTI-360 writes 0 there
    return Lens(matrix.reshape(3, 3), distortion), pose
