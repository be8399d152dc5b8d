"""OpenCV's and ROS's files: the same matrices, under whatever names their writer chose."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtdepth.errors import UserError
from mtdepth.rigs.documents import Document, parse_lines, plain
from mtdepth.rigs.rig import (
    COEFFICIENT_COUNTS,
    LENS_MODELS,
    Lens,
    Rig,
    lens_model,
    one_camera,
    rigid_pose,
)

_MATRIX = "(matrix|mat|mtx)"
_SPELLINGS = {  # of names without case or punctuation
    "matrix": f"m|k|kk|cm|(camera|cam|intrinsics?)?{_MATRIX}|(camera)?intrinsics?",
    "distortion": "d|dc|kc|(dist|distortion)(coeff?s?|coefficients?|vector|matrix|params)?",
    "rectification": f"r|(rect|rectify|rectification){_MATRIX}?",
    "projection": f"p|(proj|projection){_MATRIX}?",
    "rotation": f"(rot|rotation)({_MATRIX}|vector|ofcamera2)?",
    "translation": f"t|(trans|translation)({_MATRIX}|vector|ofcamera2)?",
    "size": "(image|img|frame)?(size|resolution)|cameraresolution",
    "width": "(image|img|frame|camera)?(size)?width",
    "height": "(image|img|frame|camera)?(size)?height",
    "model": "(distortion|lens)model",
    "kind": "(camera)?(model|type|modeltype)|(is|use)?fisheye(model)?",
}
_GROUP = "(stereo|calib|calibration|intrinsics?|extrinsics?)?"
_SIDE = "(cam|camera)?(?P<{}>left|right|l|r|[012])(cam|camera)?"
_KEYS = {
    role: re.compile(
        f"{_GROUP}({_SIDE.format('before')})??({names})({_SIDE.format('after')})?(fe)?"
    )
    for role, names in _SPELLINGS.items()
}


class _Value(NamedTuple):
    document: Document
    key: str
    side: str  # "l", "r", a digit, or "" for none

    def numbers(self, *counts: int) -> np.ndarray:
        return self.document.numbers(self.key, *counts)

    def __str__(self) -> str:
        return f"{self.document.path}: {self.key}"


def read(documents: Sequence[Document], source: str) -> Rig:
    """One file for everything, intrinsics and extrinsics apart, or a file for each camera."""
    found = _find(documents)
    matrices, projections = _sides(found["matrix"]), _sides(found["projection"])
    used = {value.document for values in found.values() for value in values}
    unused = [document.path for document in documents if document not in used]
    if unused or not (matrices or projections):
        raise UserError(
            f"{unused[0] if unused else source} holds no camera matrix (such as M1, K1 or "
            "camera_matrix) and is in no other known format. See docs/calibration-files.md for "
            "those that can be read."
        )
    remark = ""
    if matrices:
        lenses = _lenses(found, source)
    else:
        lenses = [Lens(value.numbers(12).reshape(3, 4)[:, :3]) for value in projections]
        remark = (
            f"{source} has projections but no camera matrices, so the frames are taken as "
            "already rectified. If they are raw, add the intrinsics file to --calibration."
        )
    widths, heights = ([value.numbers(1) for value in found[key]] for key in ("width", "height"))
    sizes = [_width_first(value.numbers(2), lenses[0]) for value in found["size"]]
    sizes += map(np.concatenate, zip(widths, heights, strict=False))
    if len(lenses) == 1:
        refusal = one_camera(source, "Give both cameras' files: --calibration=LEFT,RIGHT.")
        return Rig.lone(lenses[0], sizes, refusal).remarked(remark)
    pose = _pose(found) if matrices else _projected_pose(projections)
    if pose is None:
        refusal = (
            f"{source} has no pose between the cameras: neither R and T, nor R1, R2, P1 and P2. "
            "Add the extrinsics file: --calibration=INTRINSICS,EXTRINSICS."
        )
        remark = f"{source} describes two cameras. The first is taken, as the left one."
        return Rig.lone(lenses[0], sizes, refusal).remarked(remark)
    unit = "m" if projections and all(map(_is_ros, projections)) else None
    return Rig(lenses[0], lenses[1], pose, unit, tuple(sizes), remark)


def _width_first(size: np.ndarray, lens: Lens) -> np.ndarray:
    """Python scripts often store an image's shape, height first. The principal point tells."""
    distance, turned = (abs(each / 2 - lens.matrix[:2, 2]).sum() for each in (size, size[::-1]))
    return size[::-1] if turned < distance / 2 else size


def parse_ost(text: str, path: Path) -> list[Document]:
    """A document for each camera in ROS's ost.txt, whose section names are the user's own."""
    cameras = re.split(r"(?i)\[image\]", text)[1:3]
    return [parse_lines(re.sub(r"(?m)^ *\[.*", "", camera), path) for camera in cameras]


def _find(documents: Sequence[Document]) -> dict[str, list[_Value]]:
    found: dict[str, list[_Value]] = collections.defaultdict(list)
    for document in sorted(documents, key=lambda document: "right" in document.path.name.lower()):
        for key, name in document.names.items():
            for role, pattern in _KEYS.items():
                if match := pattern.fullmatch(key):
                    side = (match["before"] or match["after"] or "")[:1]
                    found[role].append(_Value(document, name, side))
    # A bare R rectifies one camera where a bare P is beside it. Otherwise it joins the two.
    projected = [value.document for value in found["projection"] if not value.side]
    for value in found.pop("rectification", []):
        rectifies = value.side or value.document in projected
        found["rectification" if rectifies else "rotation"].append(value)
    return found


def _sides(values: list[_Value]) -> list[_Value]:
    """The first camera's value and the second's, as far as there are any."""
    if not any(value.side for value in values):
        return list({value.document: value for value in values}.values())[:2]
    sides = ("l0", "r1") if any(value.side == "0" for value in values) else ("l1", "r2")
    groups = ([value for value in values if value.side in set(marks)] for marks in sides)
    return [_single(group) for group in groups if group]


def _single(values: list[_Value]) -> _Value:
    first = values[0]
    for other in values:
        if other.document.text(other.key) != first.document.text(first.key):
            raise UserError(f"{first} and {other} give one thing two values. Keep one.")
    return first


def _lenses(found: dict[str, list[_Value]], source: str) -> list[Lens]:
    distortions = _sides(found["distortion"])
    if len(distortions) < len(_sides(found["matrix"])):
        raise UserError(
            f"{source} lacks a camera's distortion coefficients. Add them as D, or for a pair as "
            "D1 and D2, with five zeros for a lens that has none."
        )
    models = [lens_model(value.document, value.key) for value in _sides(found["model"])]
    # Stereolabs names a fisheye's coefficients D_LEFT_FE and D_RIGHT_FE.
    marked = all(plain(value.key).endswith("fe") for value in distortions)
    if not models and (marked or any(_says_fisheye(value) for value in found["kind"])):
        models = ["fisheye"]
    return [
        Lens(matrix.numbers(9).reshape(3, 3), distortion.numbers(*COEFFICIENT_COUNTS), model)
        for matrix, distortion, model in zip(
            _sides(found["matrix"]), distortions, [*models, *models, None, None], strict=False
        )
    ]


def _says_fisheye(value: _Value) -> bool:
    yes = ("1", "true") if "fisheye" in plain(value.key) else LENS_MODELS["fisheye"]
    return plain(value.document.text(value.key)) in yes


def _is_ros(projection: _Value) -> bool:
    """Whether a file is ROS's camera_info, which is in metres. Only OpenCV writes a `dt`."""
    document, key, side = projection
    named = plain(key).startswith("projection") or "distortion_model" in document
    return named and not side and f"{key}.dt" not in document


def _pose(found: dict[str, list[_Value]]) -> np.ndarray | None:
    rotations, translations = (
        [value for value in found[role] if not value.side] for role in ("rotation", "translation")
    )
    if rotations and translations:
        rotation = _single(rotations)
        return rigid_pose(rotation.numbers(3, 9), _single(translations).numbers(3), rotation)
    rectifications, projections = _sides(found["rectification"]), _sides(found["projection"])
    if len(rectifications) < 2 or len(projections) < 2:
        return None
    left, right = (rigid_pose(value.numbers(9), np.zeros(3), value) for value in rectifications)
    return right.T @ _projected_pose(projections) @ left


def _projected_pose(projections: list[_Value]) -> np.ndarray:
    """The pose between the rectified cameras. A projection's last column is focal x offset."""
    pose = np.eye(4)
    for sign, value in zip((-1, 1), projections, strict=True):
        matrix = value.numbers(12).reshape(3, 4)
        focals = matrix.diagonal()[:2]
        if focals.min() < 1:
            raise UserError(f"{value} has no focal length in pixels. Calibrate the pair again.")
        pose[:2, 3] += sign * matrix[:2, 3] / focals
    return pose
