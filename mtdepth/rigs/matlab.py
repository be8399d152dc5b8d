"""MATLAB's stereoParameters or cameraParameters as a struct.

It counts pixels from 1, and multiplies row vectors.
"""

from __future__ import annotations

import numpy as np

from mtdepth.errors import UserError
from mtdepth.rigs.documents import Document, plain
from mtdepth.rigs.rig import Lens, Rig, one_camera, read_pose, rigid_pose

_FIRST_CAMERA = "cameraparameters1"
_METRES_PER_WORLD_UNIT = {
    name: metres
    for metres, names in (
        (0.001, "mm millimeter millimetre"),
        (0.01, "cm centimeter centimetre"),
        (1.0, "m meter metre"),
        (0.0254, "in inch inche"),
    )
    for name in names.split()
}


def is_struct(document: Document) -> bool:
    return bool(_rigs(document) or _cameras(document))


def _cameras(document: Document) -> list[str]:
    """The name of each camera in the document, less those that repeat it inside its struct."""
    keys = [key for key in document.names if key.endswith("radialdistortion")]
    names = [key.removesuffix("radialdistortion") for key in keys]
    names = [
        name for name in names if f"{name}K" in document or f"{name}IntrinsicMatrix" in document
    ]
    return [name for name in names if not any(name == f"{other}intrinsics" for other in names)]


def _rigs(document: Document) -> list[str]:
    """The name of each stereo calibration in the document; "" for one at its top."""
    found = (key.partition(_FIRST_CAMERA) for key in document.names)
    return sorted({name for name, _, field in found if field in ("k", "intrinsicmatrix")})


def read(document: Document) -> Rig:
    name, *others = _rigs(document) or _cameras(document)
    if others:
        raise UserError(f"{document.path} holds several calibrations. Save one alone.")
    if not _rigs(document):
        refusal = one_camera(document.path, "Save a stereoParameters struct.")
        return Rig.lone(_lens(document, name), _sizes(document, [name]), refusal)
    prefix = f"{name}." if name else ""
    cameras = [f"{prefix}CameraParameters{number}" for number in (1, 2)]
    left, right = (_lens(document, camera) for camera in cameras)
    sizes = _sizes(document, cameras)
    pose, units = _pose(document, prefix), f"{cameras[0]}.WorldUnits"
    unit = plain(document.text(units)).removesuffix("s") if units in document else ""
    if unit not in _METRES_PER_WORLD_UNIT:
        return Rig(left, right, pose, None, sizes)
    pose[:3, 3] *= _METRES_PER_WORLD_UNIT[unit]
    return Rig(left, right, pose, "m", sizes)


def _sizes(document: Document, cameras: list[str]) -> tuple[np.ndarray, ...]:
    return tuple(
        document.numbers(f"{camera}.ImageSize", 2)[::-1]  # rows, columns
        for camera in cameras
        if f"{camera}.ImageSize" in document
    )


def _lens(document: Document, camera: str) -> Lens:
    if f"{camera}.K" in document:  # since R2022b
        matrix = document.numbers(f"{camera}.K", 9).reshape(3, 3)
    else:
        matrix = document.numbers(f"{camera}.IntrinsicMatrix", 9).reshape(3, 3).T
    radial = document.numbers(f"{camera}.RadialDistortion", 2, 3, 6)
    tangential = document.numbers(f"{camera}.TangentialDistortion", 2)
    higher = radial[2:] if radial.size > 2 else [0.0]
    return Lens(matrix, np.concatenate([radial[:2], tangential, higher])).shifted(-1, -1)


def _pose(document: Document, prefix: str) -> np.ndarray:
    if f"{prefix}PoseCamera2.A" in document:
        return read_pose(document, f"{prefix}PoseCamera2.A")
    if f"{prefix}PoseCamera2.R" in document:  # for column vectors, as in OpenCV
        rotation = document.numbers(f"{prefix}PoseCamera2.R", 9)
        translation = document.numbers(f"{prefix}PoseCamera2.Translation", 3)
    else:
        rotation = document.numbers(f"{prefix}RotationOfCamera2", 9).reshape(3, 3).T
        translation = document.numbers(f"{prefix}TranslationOfCamera2", 3)
    return rigid_pose(rotation, translation, f"{document.path}: the rotation of camera 2")
