"""ORB-SLAM's settings, in metres. Stereo ones before File.version 1.0 hold OpenCV's matrices."""

from __future__ import annotations

import numpy as np

from mtdepth.rigs.documents import Document, plain
from mtdepth.rigs.rig import (
    Lens,
    Rig,
    lens_model,
    one_camera,
    parallel_pose,
    read_matrix,
    read_pose,
)


def is_settings(document: Document) -> bool:
    if "Camera1.fx" in document:
        return "File.version" in document or "Camera.type" in document
    return "Camera.fx" in document and "LEFT.K" not in document


def read(document: Document) -> Rig:
    """Camera.newWidth and newHeight only tell ORB-SLAM to resize, so they do not count."""
    sizes: tuple[np.ndarray, ...] = ()
    if "Camera.width" in document or "Camera1.fx" in document:
        sizes = (np.array([document.number("Camera.width"), document.number("Camera.height")]),)
    refusal = one_camera(document.path, "Give stereo settings of File.version 1.0, with Camera2.")
    if "Camera1.fx" not in document:
        return Rig.lone(_lens(document, "Camera"), sizes, refusal)
    if plain(document.text("Camera.type")) == "rectified":
        lens = Lens(read_matrix(document, "Camera1"))
        return Rig(lens, lens, parallel_pose(document.number("Stereo.b")), "m", sizes)
    if "Camera2.fx" not in document:
        return Rig.lone(_lens(document, "Camera1"), sizes, refusal)
    left, right = (_lens(document, camera) for camera in ("Camera1", "Camera2"))
    # T_c1_c2 takes the second camera's coordinates to the first's.
    return Rig(left, right, np.linalg.inv(read_pose(document, "Stereo.T_c1_c2")), "m", sizes)


def _lens(document: Document, camera: str) -> Lens:
    model = lens_model(document, "Camera.type") if "Camera.type" in document else "pinhole"
    keys = ("k1", "k2", "k3", "k4") if model == "fisheye" else ("k1", "k2", "p1", "p2", "k3")
    # A pinhole may have no coefficients at all, or no k3.
    required = keys[:4] if f"{camera}.k1" in document or model == "fisheye" else ()
    distortion = np.array(
        [document.number(f"{camera}.{key}", None if key in required else 0) for key in keys]
    )
    return Lens(read_matrix(document, camera), distortion, model)
