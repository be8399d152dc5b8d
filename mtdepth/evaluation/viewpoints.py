"""What `predict` must be told about a folder's camera, for one model."""

from __future__ import annotations

import dataclasses

from mtdepth.core.card import ModelCard
from mtdepth.data.matching import Matcher
from mtdepth.errors import UserError
from mtdepth.evaluation.bench import Bench
from mtdepth.geometry.camera import Camera
from mtdepth.geometry.mounting import Mounting
from mtdepth.inference.viewpoint import Viewpoint

# A mounting is measured to about this, so a smaller difference is none.
SAME_HEIGHT, SAME_PITCH_DEG = 0.07, 1.5


def folder_viewpoint(card: ModelCard, bench: Bench) -> Viewpoint:
    camera = bench.dataset.samples[0].camera
    if not (camera and card.camera):
        return Viewpoint(unrectified=False)
    height_m, pitch_deg = bench.camera_height_m, bench.pitch_deg
    if card.mounting:
        height_m, pitch_deg = _height_and_pitch(bench)
    elif height_m is not None or pitch_deg is not None:  # which `predict` refuses
        return other_camera(camera, height_m, pitch_deg)
    if _has_own_view(card, camera) and fits_mounting(card.mounting, height_m, pitch_deg):
        return Viewpoint(same_camera=True, unrectified=False)
    if card.mounting and height_m is None:
        if not bench.median_scaling:
            raise UserError(
                f"The camera of {bench.dataset.root} is not the model's, so metres need its height "
                "over the ground, and that is not known. Pass --camera_height_m, or add "
                '"camera_height_m" to calibration.json. evaluate --median_scaling needs none.'
            )
        height_m = card.mounting.height_m
    return other_camera(camera, height_m, pitch_deg)


def other_camera(camera: Camera, height_m: float | None, pitch_deg: float | None) -> Viewpoint:
    lens = (camera.fx, camera.fy), (camera.cx, camera.cy)
    return Viewpoint(*lens, height_m, pitch_deg, unrectified=False)


def fits_mounting(own: Mounting | None, height_m: float | None, pitch_deg: float | None) -> bool:
    """Whether nothing that is known contradicts a model's `own`."""
    if own is None:
        return True
    if height_m is not None and abs(height_m / own.height_m - 1) > SAME_HEIGHT:
        return False
    return pitch_deg is None or abs(pitch_deg - own.pitch_deg) <= SAME_PITCH_DEG


def _has_own_view(card: ModelCard, camera: Camera) -> bool:
    if card.uncut_size:  # its cameras describe only the top rows
        camera = dataclasses.replace(camera, height=int(camera.height * card.top_share))
    own = card.camera_for(*camera.size)
    return own is not None and camera.has_view_of(own)


def _height_and_pitch(bench: Bench) -> tuple[float | None, float | None]:
    """Each from its flag, or else the folder's calibration, or else the ground in its pairs."""
    root, layout = bench.dataset.root, bench.dataset.layout
    height_m = bench.camera_height_m or layout.camera_height_m(root)
    pitch_deg = layout.pitch_deg(root) if bench.pitch_deg is None else bench.pitch_deg
    if height_m is not None and pitch_deg is not None:
        return height_m, pitch_deg
    plane = Matcher(bench.dataset).ground()
    if plane is None:
        return height_m, pitch_deg
    measured = Mounting.of_plane(plane)
    return height_m or measured.height_m, measured.pitch_deg if pitch_deg is None else pitch_deg
