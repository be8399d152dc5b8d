"""Opening `--teacher`, and giving its camera to images that have no depth of their own."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path

import numpy as np

from mtdepth.core import devices, onnx_engine
from mtdepth.core.runtime import import_tensorflow
from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.teacher import Teacher
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.images import image_size, to_network_size
from mtdepth.inference.foreign import ForeignModel, device_of, find_teacher
from mtdepth.inference.model import load
from mtdepth.inference.prediction import Arrays
from mtdepth.io.parallel import thread_map
from mtdepth.training import cluster

log = logging.getLogger(__name__)

# Depth Anything V2's, for a file that comes without its preprocessor_config.json.
ASSUMED_PROCESSING = {"size": 518, "keep_aspect_ratio": True, "ensure_multiple_of": 14}


def open_teacher(name: str) -> Teacher:
    """It computes where the run does, if it can."""
    import_tensorflow()
    gpu = devices.are_nvidia(devices.gpus())
    found = find_teacher(name, ASSUMED_PROCESSING, gpu)
    if isinstance(found, Path):
        return _own_teacher(found)
    teacher = _relative_teacher(found)
    log.info("The teacher runs on the %s.", found.device)
    if gpu and found.device == "CPU":
        log.warning("ONNX Runtime cannot use the GPU. %s", onnx_engine.why_no_gpu())
    return teacher


def _own_teacher(path: Path) -> Teacher:
    cluster.strategy()  # it must exist before any network does
    model = load(path, unrectified=False)
    log.info("The teacher runs on the %s.", device_of(model))

    def run(image: np.ndarray) -> Arrays:
        outputs = model.run(to_network_size(image, *model.size)[None])
        return {name: values[0] for name, values in outputs.items()}

    return Teacher(str(path), model.backend.fingerprint(), model.card, run)


def _relative_teacher(model: ForeignModel) -> Teacher:
    def run(image: np.ndarray) -> Arrays:
        values = model(model.resize(image)[None])
        if values.ndim < 3 or values.size != values.shape[-2] * values.shape[-1]:
            raise UserError(
                f"{model.file} gives {list(values.shape)}, not inverse depth [N, h, w]. For a "
                "segmentation model, use mtdepth label --teacher."
            )
        return {"disparity": values.reshape(values.shape[-2:]).astype(np.float32)}

    run(np.zeros((64, 64, 3), np.uint8))  # so that another kind of model fails now
    return Teacher(model.name, model.fingerprint(), None, run)


def in_teachers_camera(dataset: Dataset, teacher: Teacher) -> Dataset:
    """Images without hints take the teacher's metres, which hold only for its own camera."""
    if not (teacher.card and teacher.card.cameras):
        raise UserError(
            f"{teacher.name} gives no metres, and {dataset.root} has no pairs or motion to take "
            "them from. Leave that folder out, or give an mtdepth model with depth as --teacher."
        )
    cameras = [dataclasses.replace(camera, baseline_m=0.0) for camera in teacher.card.cameras]
    calibration = dataset.root / CALIBRATION
    stated = Camera.read(calibration, stereo=False) if calibration.exists() else None
    if stated and not any(stated.has_view_of(camera) for camera in cameras):
        raise UserError(
            f"{calibration} describes another lens than the teacher's, so its metres would be "
            "wrong there. Give that folder pairs, or a video with a scale."
        )

    def with_camera(sample: Sample) -> Sample:
        if sample.fault:
            return sample
        try:
            camera = stated or _camera_by_size(dataset.root / sample.name, cameras)
        except UserError as error:
            return dataclasses.replace(sample, fault=str(error))
        return dataclasses.replace(sample, camera=camera, is_taught=True)

    samples = list(thread_map(with_camera, dataset.samples))
    if all(sample.fault for sample in samples):
        raise UserError(str(samples[0].fault))
    return dataset.with_samples(samples)


def _camera_by_size(path: Path, cameras: list[Camera]) -> Camera:
    size = image_size(path)
    camera = next((camera for camera in cameras if camera.size == size), None)
    if camera is None:
        raise UserError(
            f"{path} is {size[0]}x{size[1]}, and the teacher's metres hold for its own camera, at "
            f"{cameras[0].width}x{cameras[0].height}. If it is a resize of that camera's, put a "
            f"{CALIBRATION} for this size in the folder."
        )
    if camera.raw and camera.raw.size == size:
        raise UserError(
            f"{path} may be a raw or a rectified frame. Undistort raw ones with mtdepth rectify; "
            f"beside rectified ones, put the teacher's {CALIBRATION}."
        )
    return camera
