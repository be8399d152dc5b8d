"""A Stereolabs ZED's factory calibration, SN*.conf: a section for each camera and video mode."""

from __future__ import annotations

import numpy as np

from mtdepth.errors import UserError
from mtdepth.rigs.documents import Document
from mtdepth.rigs.rig import Lens, Rig, Size, one_camera, read_matrix, rigid_pose, shrink_factor

MODES = {
    (3840, 2160): "4K",
    (3200, 1800): "QHDPLUS",
    (2208, 1242): "2K",
    (1920, 1200): "FHD1200",
    (1920, 1080): "FHD",
    (1280, 720): "HD",
    (960, 600): "SVGA",
    (672, 376): "VGA",
}


def read(document: Document, size: Size) -> Rig:
    """The video mode whose images have this size, or else the only one that is a multiple of it."""
    modes = {known: mode for known, mode in MODES.items() if f"LEFT_CAM_{mode}.fx" in document}
    fitting = [size] if size in modes else [known for known in modes if shrink_factor(known, size)]
    if len(fitting) != 1:
        sizes = ", ".join(f"{width}x{height}" for width, height in modes) or "none"
        raise UserError(
            f"{document.path} has no section for images of {size[0]}x{size[1]} (its sizes: "
            f"{sizes}). Give frames at the size that the camera recorded, and --side_by_side if "
            "each holds both views."
        )
    mode = modes[fitting[0]]
    if f"RIGHT_CAM_{mode}.fx" not in document:
        refusal = one_camera(document.path, f"Give the whole file, with [RIGHT_CAM_{mode}].")
        return Rig.lone(_lens(document, "LEFT", mode), [np.array(fitting[0])], refusal)

    def stereo(name: str, default: float | None = None) -> float:
        key = f"STEREO.{name}_{mode}"
        shared = key not in document and f"STEREO.{name}" in document
        return document.number(f"STEREO.{name}" if shared else key, default)

    # Stereolabs' calibration tool writes OpenCV's T as (-Baseline, TY, TZ), in millimetres, and
    # its R as the Rodrigues vector (RX, CV, RZ).
    rotation = np.array([stereo("RX"), stereo("CV"), stereo("RZ")])
    translation = np.array([-document.number("STEREO.Baseline"), stereo("TY", 0), stereo("TZ", 0)])
    left, right = (_lens(document, side, mode) for side in ("LEFT", "RIGHT"))
    return Rig(
        left, right, rigid_pose(rotation, translation, document.path), "mm", (np.array(fitting[0]),)
    )


def _lens(document: Document, side: str, mode: str) -> Lens:
    section = f"{side}_CAM_{mode}"
    matrix = read_matrix(document, section)
    # Newer cameras have a fuller model, for all modes, in a section of its own.
    if f"{side}_DISTO.k1" in document:
        section = f"{side}_DISTO"
    fisheye = f"{section}.k4" in document and f"{section}.p1" not in document
    optional = ("k3", "k4") if fisheye else ("p1", "p2", "k3", "k4", "k5", "k6")
    distortion = [document.number(f"{section}.{key}") for key in ("k1", "k2")]
    distortion += [document.number(f"{section}.{key}", 0) for key in optional]
    return Lens(matrix, np.array(distortion), "fisheye" if fisheye else "pinhole")
