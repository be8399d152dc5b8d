"""A Luxonis OAK's calibration, as DepthAI's eepromToJsonFile writes it. It is in centimetres."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from mtdepth.errors import UserError
from mtdepth.io.files import parse_json
from mtdepth.rigs.documents import Document, flatten
from mtdepth.rigs.rig import (
    COEFFICIENT_COUNTS,
    Lens,
    Rig,
    Size,
    one_camera,
    rigid_pose,
    unsupported_model,
)

_DEFAULT_SOCKETS = {"left": 1, "right": 2}  # CAM_B and CAM_C
_NO_SOCKET = -1
_PERSPECTIVE, _FISHEYE = 0, 1
_CENTIMETRES = 1


def read(text: str, path: Path, size: Size) -> Rig:
    """The two cameras that the device itself uses for stereo, or its only one."""
    values = parse_json(text, path)
    try:
        values["cameraData"] = {int(socket): camera for socket, camera in values["cameraData"]}
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise UserError(
            f"{path}: cameraData must be a list of [socket, camera]. Give the file as DepthAI's "
            "eepromToJsonFile wrote it."
        ) from error
    document = Document(path, flatten(values))
    sockets = [_socket(document, side) for side in _DEFAULT_SOCKETS]
    if any(f"cameraData.{socket}.intrinsicMatrix" not in document for socket in sockets):
        fix = f"Give the whole file, with sockets {sockets[0]} and {sockets[1]}."
        if len(values["cameraData"]) != 1:
            raise UserError(f"{path} lacks a camera of its stereo pair. {fix}")
        (only,) = values["cameraData"]
        lens, lens_size = _camera(document, only, size)
        return Rig.lone(lens, [lens_size], one_camera(path, fix))
    (left, left_size), (right, right_size) = (_camera(document, each, size) for each in sockets)
    return Rig(left, right, _pose(document, *sockets), "cm", (left_size, right_size))


def _socket(document: Document, side: str) -> int:
    socket = int(document.number(f"stereoRectificationData.{side}CameraSocket", _NO_SOCKET))
    return _DEFAULT_SOCKETS[side] if socket == _NO_SOCKET else socket


def _camera(document: Document, socket: int, size: Size) -> tuple[Lens, np.ndarray]:
    """A camera's lens and calibrated size, cut to the rows that frames of `size` show."""
    camera = f"cameraData.{socket}"
    matrix = document.numbers(f"{camera}.intrinsicMatrix", 9).reshape(3, 3)
    distortion = document.numbers(f"{camera}.distortionCoeff", *COEFFICIENT_COUNTS)
    kind = document.number(f"{camera}.cameraType", _PERSPECTIVE)
    if kind not in (_PERSPECTIVE, _FISHEYE):
        raise unsupported_model(document, f"{camera}.cameraType")
    lens = Lens(matrix, distortion, "fisheye" if kind == _FISHEYE else "pinhole")
    width, height = (document.number(f"{camera}.{key}") for key in ("width", "height"))
    # A wider mode, such as 720p on a sensor of 1280x800, shows the middle rows.
    shown = size[1] * width / size[0]
    if width % size[0] == 0 and 0.75 * height <= shown < height:
        return lens.shifted(0, (shown - height) / 2), np.array([width, shown])
    return lens, np.array([width, height])


def _pose(document: Document, left: int, right: int) -> np.ndarray:
    """Each camera states its pose only to the next in a chain, which may run either way."""
    chains = _chain(document, left), _chain(document, right)
    meeting = next((socket for socket in chains[0] if socket in chains[1]), None)
    if meeting is None:
        raise UserError(
            f"{document.path} has no pose between sockets {left} and {right}. Calibrate them as a "
            "stereo pair."
        )
    poses = [np.eye(4), np.eye(4)]
    for side, chain in enumerate(chains):
        for socket in chain[: chain.index(meeting)]:
            poses[side] = _pose_to_next(document, socket) @ poses[side]
    return np.linalg.inv(poses[1]) @ poses[0]


def _chain(document: Document, socket: int) -> list[int]:
    chain: list[int] = []
    while socket != _NO_SOCKET and socket not in chain:
        chain.append(socket)
        socket = int(document.number(f"cameraData.{socket}.extrinsics.toCameraSocket", _NO_SOCKET))
    return chain


def _pose_to_next(document: Document, socket: int) -> np.ndarray:
    key = f"cameraData.{socket}.extrinsics"
    if document.number(f"{key}.lengthUnit", _CENTIMETRES) != _CENTIMETRES:
        raise UserError(f"{document.path}: {key} is not in centimetres. Convert it to them.")
    # specTranslation is the board's design, and translation is what was measured.
    translation = np.array([document.number(f"{key}.translation.{axis}") for axis in "xyz"])
    rotation = document.numbers(f"{key}.rotationMatrix", 9)
    return rigid_pose(rotation, translation, f"{document.path}: {key}")
