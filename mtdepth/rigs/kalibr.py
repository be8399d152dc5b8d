"""Kalibr's camchain and EuRoC's sensor.yaml, which describe a camera alike. Both are in metres."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mtdepth.rigs.documents import Document, plain
from mtdepth.rigs.rig import (
    COEFFICIENT_COUNTS,
    Lens,
    Rig,
    camera_matrix,
    lens_model,
    one_camera,
    read_pose,
    unsupported_model,
)


def read_camchain(document: Document) -> Rig:
    """cam0 and cam1 of the chain."""
    if "cam1.intrinsics" not in document:
        refusal = one_camera(document.path, "Calibrate both cameras in one run of Kalibr.")
        lens = _lens(document, "cam0.", "distortion_coeffs")
        return Rig.lone(lens, [document.numbers("cam0.resolution", 2)], refusal)
    cameras = "cam0.", "cam1."
    left, right = (_lens(document, camera, "distortion_coeffs") for camera in cameras)
    if "cam1.T_cn_cnm1" not in document and "cam1.T_cam_imu" in document:
        first, second = (read_pose(document, f"{camera}T_cam_imu") for camera in cameras)
        pose = second @ np.linalg.inv(first)
    else:
        pose = read_pose(document, "cam1.T_cn_cnm1")
    sizes = tuple(document.numbers(f"{camera}resolution", 2) for camera in cameras)
    return Rig(left, right, pose, "m", sizes)


def read_sensors(documents: Sequence[Document]) -> Rig:
    """Two sensor.yaml files, each with its camera's pose in the body's frame."""
    documents = documents[:2]
    lenses = [_lens(document, "", "distortion_coefficients") for document in documents]
    sizes = tuple(document.numbers("resolution", 2) for document in documents)
    if len(documents) < 2:
        fix = "Give both: --calibration=cam0/sensor.yaml,cam1/sensor.yaml."
        return Rig.lone(lenses[0], sizes, one_camera(documents[0].path, fix))
    first, second = (read_pose(document, "T_BS") for document in documents)
    return Rig(lenses[0], lenses[1], np.linalg.inv(second) @ first, "m", sizes)


def _lens(document: Document, camera: str, coefficients: str) -> Lens:
    if plain(document.text(f"{camera}camera_model")) != "pinhole":
        raise unsupported_model(document, f"{camera}camera_model")
    matrix = camera_matrix(*document.numbers(f"{camera}intrinsics", 4))
    if plain(document.text(f"{camera}distortion_model")) == "none":
        return Lens(matrix)
    model = lens_model(document, f"{camera}distortion_model")
    return Lens(matrix, document.numbers(camera + coefficients, *COEFFICIENT_COUNTS), model)
