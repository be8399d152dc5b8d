"""COLMAP's cameras.txt and cameras.bin. It puts the centre of the first pixel at (0.5, 0.5)."""

from __future__ import annotations

import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtdepth.errors import UserError
from mtdepth.io import limits
from mtdepth.rigs.documents import Document
from mtdepth.rigs.rig import Lens, Rig, camera_matrix, one_camera

CAMERA_LINE = r"\d+[ \t]+([A-Z][A-Z_]{2,})[ \t]+(\d+[ \t]+\d+[ \t].*)"


class _Model(NamedTuple):
    number: int  # in cameras.bin
    focals: int  # 1 for f, 2 for fx and fy. Then come cx, cy and the coefficients
    coefficients: int  # in OpenCV's order

    @property
    def parameters(self) -> int:
        return self.focals + 2 + self.coefficients


_MODELS = {
    "SIMPLE_PINHOLE": _Model(0, 1, 0),
    "PINHOLE": _Model(1, 2, 0),
    "SIMPLE_RADIAL": _Model(2, 1, 1),
    "RADIAL": _Model(3, 1, 2),
    "OPENCV": _Model(4, 2, 4),
    "OPENCV_FISHEYE": _Model(5, 2, 4),
    "FULL_OPENCV": _Model(6, 2, 8),
    "SIMPLE_RADIAL_FISHEYE": _Model(8, 1, 1),
    "RADIAL_FISHEYE": _Model(9, 1, 2),
}
_COUNT = struct.Struct("<Q")
_CAMERA = struct.Struct("<IiQQ")  # its id, its model, width and height


def is_binary(path: Path) -> bool:
    """Whether a file starts with a 64-bit count of cameras, as no text does."""
    if not path.is_file() or not _COUNT.size <= path.stat().st_size <= limits.SETTINGS_BYTES:
        return False
    with path.open("rb") as file:
        return 0 < _COUNT.unpack(file.read(_COUNT.size))[0] < 2**24


def read_binary(path: Path) -> Rig:
    data, position, cameras = path.read_bytes(), _COUNT.size, []
    names = {model.number: name for name, model in _MODELS.items()}
    try:
        for _ in range(_COUNT.unpack_from(data)[0]):
            _, number, width, height = _CAMERA.unpack_from(data, position)
            name = names.get(number, f"number {number}")
            parameters = struct.Struct(f"<{_model(name, path).parameters}d")
            values = width, height, *parameters.unpack_from(data, position + _CAMERA.size)
            cameras.append((name, " ".join(map(str, values))))
            position += _CAMERA.size + parameters.size
    except struct.error as error:
        raise UserError(
            f"{path} is truncated, or not COLMAP's cameras.bin. Copy it again."
        ) from error
    return _lone(cameras, path)


def read_lines(text: str, path: Path) -> Rig:
    return _lone(re.findall(rf"(?im)^[ \t]*{CAMERA_LINE}", text), path)


def _model(name: str, path: Path) -> _Model:
    if name not in _MODELS:
        raise UserError(
            f"{path}: COLMAP's camera model {name[:40]} is not supported. Give its cameras file, "
            "from a run with --ImageReader.camera_model OPENCV or OPENCV_FISHEYE."
        )
    return _MODELS[name]


def _lone(cameras: list[tuple[str, str]], path: Path) -> Rig:
    """`cameras` are each one's model, and its width, height and parameters."""
    (name, words), *others = dict.fromkeys((name, " ".join(rest.split())) for name, rest in cameras)
    if others:
        raise UserError(
            f"{path} describes {len(others) + 1} different cameras. Run COLMAP with "
            "--ImageReader.single_camera 1, or keep only this camera's line of cameras.txt."
        )
    model, key = _model(name, path), f"the size and parameters of {name}"
    values = Document(path, [(key, [words])]).numbers(key, 2 + model.parameters)
    size, focals, centre, coefficients = np.split(values, np.cumsum([2, model.focals, 2]))
    matrix = camera_matrix(focals[0], focals[-1], *centre)
    distortion = np.pad(coefficients, (0, max(0, 4 - len(coefficients))))
    lens = Lens(matrix, distortion, "fisheye" if "FISHEYE" in name else "pinhole")
    refusal = one_camera(path, "Give a stereo calibration, or one camera's frames as --video.")
    return Rig.lone(lens.shifted(-0.5, -0.5), [size], refusal)
