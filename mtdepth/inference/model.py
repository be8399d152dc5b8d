"""`mtdepth.load(...).predict(...)`. Metres are right or absent."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera, check_focal, same_aspect
from mtdepth.images import (
    remap,
    resize_bilinear,
    resize_nearest,
    to_8_bits,
    to_network_size,
)
from mtdepth.inference import lens
from mtdepth.inference.backends import Arrays, Backend, open_backend
from mtdepth.inference.job import Job
from mtdepth.inference.outputs import outputs_of
from mtdepth.inference.prediction import Prediction
from mtdepth.io.files import StrPath
from mtdepth.io.limits import check_pixels
from mtdepth.io.pixel_range import PixelRange

BATCH_PIXELS = 4 * 192 * 640  # of network input, in one call

Pair = tuple[float, float]


def load(model: StrPath, unrectified: bool | None = None) -> Model:
    """Open a run folder or any export.

    For a model trained on the output of `mtdepth rectify`, `unrectified` says whether frames will
    come raw from the camera (True) or already rectified (False).
    """
    return Model(open_backend(Path(model)), unrectified)


class Model:
    """A loaded model. Threads may share one."""

    def __init__(self, backend: Backend, unrectified: bool | None = None) -> None:
        self.backend, self.card = backend, backend.card
        self.recipe, self.size = self.card.recipe, (self.card.recipe.height, self.card.recipe.width)
        self.unrectified = self.card.unrectified if unrectified is None else unrectified
        self.outputs = outputs_of(self.recipe)
        self.batch_size = max(1, BATCH_PIXELS // (self.size[0] * self.size[1]))
        self._check_kind(self.unrectified)

    @property
    def camera(self) -> Camera | None:
        """The training camera. None for a model without depth."""
        return self.card.camera

    @property
    def classes(self) -> ClassTable | None:
        """Its `names`, and a `palette` of colours by label. None for a model without labels."""
        return self.card.classes

    @property
    def pixel_range(self) -> PixelRange | None:
        """Black and white in the training camera's 16-bit images: for `mtdepth.read_image`."""
        return self.card.pixel_range

    @property
    def network(self) -> Any:
        """The Keras model of a run folder, a SavedModel or a weights file."""
        if not hasattr(self.backend, "network"):
            raise UserError("An ONNX or LiteRT file has no Keras model. Load the run folder.")
        return self.backend.network

    def run(self, images: np.ndarray) -> Arrays:
        """The bare network, on rectified uint8 [N, h, w, 3] at its own size.

        Returns "disparity", as a fraction of width, and "labels", each [N, h, w].
        """
        self._check_kind(False)
        return self._call(images)

    def predict(
        self,
        image: np.ndarray | Sequence[np.ndarray],
        focal_px: float | Pair | None = None,
        *,
        principal_point: Pair | None = None,
        unrectified: bool | None = None,
    ) -> Prediction:
        """Depth and labels for uint8 RGB [H, W, 3], grey [H, W], or a batch [N, H, W, 3].

        Without `focal_px` (one value, or fx and fy), the image is taken to be the training
        camera's, at any resize. uint16 pixels are read in the model's `pixel_range`.
        """
        try:
            images = np.asarray(image)
        except ValueError as error:
            raise UserError("The images of a batch must have one size. Predict each.") from error
        batch = images if images.ndim == 4 else images[None]
        jobs = [self.job(x, focal_px, principal_point, unrectified) for x in batch]
        if not jobs:
            raise UserError("The batch is empty. Give at least one image.")
        results = [finish() for finish in self.run_jobs(jobs)]
        return Prediction.stacked(results) if images.ndim == 4 else results[0]

    def job(
        self,
        image: np.ndarray,
        focal_px: float | Pair | None = None,
        principal_point: Pair | None = None,
        unrectified: bool | None = None,
    ) -> Job:
        """The part of `predict` before the network, which any thread may do."""
        image = _as_rgb(to_8_bits(image, self.pixel_range, "the image"))
        height, width = image.shape[:2]
        if self._is_raw((width, height), focal_px is not None, unrectified):
            return self._raw_job(image)
        uncut = self.card.uncut_size
        is_uncut = uncut and focal_px is None and same_aspect(uncut, (width, height))
        rows = int(height * self.card.top_share) if is_uncut else height
        camera, note = self.card.camera_for(width, rows), ""
        camera = camera and dataclasses.replace(camera, height=height)
        if focal_px is not None and self.camera:
            fx, fy = np.broadcast_to(focal_px, 2).tolist()
            for focal in fx, fy:
                check_focal(focal, width, "--focal_px")
            centre = (width - 1) / 2, (height - 1) / 2
            camera = Camera(width, height, fx, fy, *centre, self.camera.baseline_m)
            if not lens.covers_enough(camera, self.camera):
                camera = None
                note = f"it shows under {lens.MIN_COVERAGE:.0%} of the training camera's view"
        elif self.camera and not camera:
            note = (
                f"{width}x{height} is not a resize of the training camera's {self.camera.width}x"
                f"{self.camera.height}. Give the image's focal length in pixels with --focal_px"
            )
        if camera and principal_point:
            camera = dataclasses.replace(camera, cx=principal_point[0], cy=principal_point[1])
            camera.check("--principal_point")
        other_lens = bool(camera and focal_px is not None)
        pixels = to_network_size(image[:rows], *self.size)
        mask = self._mask(image[:rows], own_camera=bool(camera) and not other_lens)
        return Job(image, pixels, camera, rows, mask, note, other_lens, principal_point is not None)

    def _mask(self, image: np.ndarray, own_camera: bool) -> np.ndarray | None:
        """Where the scene shows: inside any black border, and the training camera's mask."""
        if not self.recipe.depth:
            return None
        stored = None
        if own_camera and self.card.mask is not None:
            stored = resize_nearest(self.card.mask, *image.shape[:2])
        return masks.both(masks.without_border(image), stored)

    def run_jobs(self, jobs: Sequence[Job]) -> list[Callable[[], Prediction]]:
        """Run the network. Each result is the part of `predict` after it, for any thread."""
        plain: Iterator[Arrays] = iter(())
        if usual := [job.pixels for job in jobs if not job.other_lens]:
            outputs = self._call(np.stack(usual))
            plain = ({name: x[i] for name, x in outputs.items()} for i in range(len(usual)))
        return [
            self._through_other_lens(job)
            if job.other_lens
            else functools.partial(job.finish, self.outputs, next(plain))
            for job in jobs
        ]

    def _call(self, images: np.ndarray) -> Arrays:
        starts = range(0, len(images), self.batch_size)
        parts = [self.backend(images[start : start + self.batch_size]) for start in starts]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _through_other_lens(self, job: Job) -> Callable[[], Prediction]:
        assert job.camera and self.camera
        trained = self.camera.resized(*self.size[::-1])
        smooth = {output.name for output in self.outputs if output.is_smooth}
        maps, seen = lens.at_training_scale(
            job.image, job.camera, trained, self.run, job.has_axis, smooth
        )
        ratio = job.camera.depth_m(1.0) / trained.depth_m(1.0)
        squashed = functools.cache(lambda: self.run(job.pixels[None]))
        for output in self.outputs:
            values = maps[output.name] = output.through_lens(maps[output.name], ratio)
            if not output.needs_scene and not seen.all():
                values[~seen] = resize_nearest(squashed()[output.name][0], *values.shape)[~seen]
        return functools.partial(job.finish, self.outputs, maps, seen)

    def _raw_job(self, image: np.ndarray) -> Job:
        assert self.camera and self.camera.raw
        raw, (height, width) = self.camera.raw, image.shape[:2]
        if not same_aspect(raw.size, (width, height)):
            raise UserError(
                f"A {width}x{height} image is not a raw frame of the training camera, which are "
                f"{raw.width}x{raw.height}. Give whole frames, or drop --unrectified."
            )
        image = resize_bilinear(image, raw.height, raw.width)
        rectified = remap(image, self._source_pixels)
        pixels = image if self.backend.rectifies else to_network_size(rectified, *self.size)
        camera, mask = self.card.camera_for(*self.camera.size), self._mask(rectified, True)
        return Job(rectified, pixels, camera, len(rectified), mask, was_raw=True)

    @functools.cached_property
    def _source_pixels(self) -> np.ndarray:
        assert self.camera and self.camera.raw
        return self.camera.raw.source_pixels(self.camera)

    def _is_raw(self, size: tuple[int, int], has_focal: bool, stated: bool | None) -> bool:
        stated = self.unrectified if stated is None else stated
        self._check_kind(stated)
        if stated and has_focal:
            raise UserError(
                "--unrectified is for the training camera, and --focal_px for any other. Give one."
            )
        if stated is not None or has_focal or not (self.camera and self.camera.raw):
            return bool(stated)
        kinds = self.camera.size, self.camera.raw.size
        fits = [size == kind for kind in kinds]
        if fits[0] == fits[1]:
            fits = [same_aspect(kind, size) for kind in kinds]
        if all(fits):
            raise UserError(
                f"This model learned on rectified frames, and a {size[0]}x{size[1]} image may be "
                "raw or rectified; the wrong guess gives wrong metres. Pass --unrectified for raw "
                "frames or --rectified (in Python: load(..., unrectified=True or False))."
            )
        return fits[1]

    def _check_kind(self, unrectified: bool | None) -> None:
        if unrectified and not (self.camera and self.camera.raw):
            raise UserError(
                "--unrectified needs a model trained on a folder from mtdepth rectify, which "
                "stores the camera's distortion. This one has none: rectify the frames first."
            )
        if self.backend.rectifies and not unrectified:
            raise UserError(
                "This export takes only raw frames (--unrectified). For rectified ones, use its "
                "run folder or export that with --rectified."
            )


def _as_rgb(image: np.ndarray) -> np.ndarray:
    shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))
    if image.dtype != np.uint8 or not shaped or not image.size:
        raise UserError(
            f"An image must be uint8 RGB [H, W, 3], and this is {image.dtype} "
            f"{list(image.shape)}. mtdepth.read_image reads a file in that form."
        )
    check_pixels(image.shape[1], image.shape[0], "The image")
    if image.ndim == 2 or image.shape[2] == 1:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(image[..., :3])
