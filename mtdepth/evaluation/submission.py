"""A submission for KITTI's depth prediction benchmark, whose truth only its server has."""

from __future__ import annotations

import logging
import zipfile
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt
from tqdm import tqdm

from mtdepth.core.card import ModelCard
from mtdepth.data.layouts import kitti
from mtdepth.errors import UserError
from mtdepth.evaluation.viewpoints import fits_mounting, other_camera
from mtdepth.gate.outputs import check_place
from mtdepth.geometry.camera import Camera
from mtdepth.geometry.mounting import Mounting
from mtdepth.images import DEPTH_STEPS_PER_M, encode_depth, find_files, read_image
from mtdepth.inference.model import Model
from mtdepth.inference.viewpoint import Viewpoint
from mtdepth.io.files import atomic, read_text, require_new

log = logging.getLogger(__name__)

FOLDER = "test_depth_prediction_anonymous"
FRAMES = 500
MOUNTING = Mounting(kitti.CAMERA_HEIGHT_M, 0.0)
LARGEST_M = 255  # that a PNG holds


def write_submission(model: Model, data: Path, path: Path, max_depth_m: float) -> int:
    """A zip with each image's dense depth in its root, named as the image. Returns their count."""
    if not model.recipe.depth:
        raise UserError("--submission needs a model with the depth task. Choose another --model.")
    if not 1 <= max_depth_m <= LARGEST_M:
        raise UserError(f"--max_depth_m is {max_depth_m:g}. Give 1 to {LARGEST_M} for a PNG.")
    require_new(path, "--submission")
    check_place(path, "--submission")
    root, images = _find_images(data)
    if len(images) != FRAMES:
        log.warning("%s has %d images, and the server expects %d.", root, len(images), FRAMES)
    with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for file in tqdm(images, "Predicting", delay=2, disable=None):
            image = read_image(file)
            camera = _read_camera(root / "intrinsics" / f"{file.stem}.txt", image)
            depth_m = _dense_depth(model, image, _viewpoint(model.card, camera), file)
            steps = encode_depth(depth_m.clip(1 / DEPTH_STEPS_PER_M, max_depth_m))
            archive.writestr(f"{file.stem}.png", cv2.imencode(".png", steps)[1].tobytes())
    return len(images)


def _find_images(data: Path) -> tuple[Path, list[Path]]:
    for root in data, data / FOLDER, data / "depth_selection" / FOLDER:
        if (root / "intrinsics").is_dir() and (images := find_files(root / "image", (".png",))):
            return root, images
    raise UserError(
        f"--data: {data} has no image/ and intrinsics/. For --submission, give the folder {FOLDER} "
        "from KITTI's data_depth_selection.zip."
    )


def _read_camera(path: Path, image: np.ndarray) -> Camera:
    try:
        fx, _, cx, _, fy, cy, _, _, _ = map(float, read_text(path).split())
    except ValueError as error:
        raise UserError(f"{path} is not a camera matrix of 9 numbers. Unpack it again.") from error
    return Camera(image.shape[1], image.shape[0], fx, fy, cx, cy).check(path, stereo=False)


def _viewpoint(card: ModelCard, camera: Camera) -> Viewpoint:
    """The images are crops of KITTI's frames. A model from that car keeps its own mounting."""
    if not card.mounting:
        return other_camera(camera, None, None)
    is_own = fits_mounting(card.mounting, MOUNTING.height_m, MOUNTING.pitch_deg)
    mounting = card.mounting if is_own else MOUNTING
    return other_camera(camera, mounting.height_m, mounting.pitch_deg)


def _dense_depth(model: Model, image: np.ndarray, viewpoint: Viewpoint, file: Path) -> np.ndarray:
    """Of a withheld frame too. A pixel without depth takes that of the nearest with one."""
    prediction = model.run_jobs([model.job(image, viewpoint)])[0]()
    disparity_px = prediction.disparity_px
    if not prediction.camera or disparity_px is None or not disparity_px.any():
        raise UserError(f"{file}: {prediction.note} Use a model from a camera more like KITTI's.")
    nearest = distance_transform_edt(disparity_px <= 0, return_distances=False, return_indices=True)
    return prediction.camera.depth_m(disparity_px[tuple(nearest)] / image.shape[1])
