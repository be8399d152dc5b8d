"""Before the network: which camera took an image, and so whether its metres can be known."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterable

import cv2
import numpy as np

from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera, check_focal, same_aspect
from mtdepth.images import remap, resize_bilinear, resize_nearest, to_8_bits, to_network_size
from mtdepth.inference import lens, pitch
from mtdepth.inference.backends import Backend
from mtdepth.inference.job import Job
from mtdepth.inference.viewpoint import Viewpoint
from mtdepth.io.limits import check_pixels


class Framer:
    """Makes one model's jobs. `unrectified` is the kind of frames where a job does not say."""

    def __init__(self, backend: Backend, unrectified: bool | None) -> None:
        self._card, self._camera = backend.card, backend.card.camera
        self._unrectified, self._graph_rectifies = unrectified, backend.rectifies
        self._size = backend.size
        self.check_kind(unrectified)

    def job(self, image: np.ndarray, viewpoint: Viewpoint) -> Job:
        viewpoint = self.with_pitch(viewpoint, [image])
        image = _as_rgb(to_8_bits(image, self._card.pixel_range, "the image"))
        self.check_mounting(viewpoint)
        height, width = image.shape[:2]
        may_be_resized = viewpoint.same_camera or self._card.same_camera
        if self._is_raw((width, height), viewpoint, may_be_resized):
            return self._raw_job(image, viewpoint, may_be_resized)
        rows, camera, note = height, None, ""
        if viewpoint.focal_px is None:
            rows = self._card.kept_rows(width, height)
            camera, note = self._training_camera(width, height, rows, may_be_resized)
        elif self._camera:
            camera, note = self._other_camera(width, height, viewpoint)
        if camera and viewpoint.principal_point:
            cx, cy = viewpoint.principal_point
            camera = dataclasses.replace(camera, cx=cx, cy=cy).check("--principal_point")
        mask = self._mask(image[:rows], own_camera=bool(camera) and viewpoint.focal_px is None)
        pixels = to_network_size(image[:rows], *self._size)
        note = note or _pitch_note(viewpoint)
        return Job(image, pixels, camera, rows, mask, note, self._lens(camera, rows, viewpoint))

    def with_pitch(self, viewpoint: Viewpoint, images: Iterable[np.ndarray]) -> Viewpoint:
        """If it states a height and no pitch, the one that the first few `images` show."""
        own = self._card.mounting
        if not (own and viewpoint.lacks_pitch):
            return viewpoint
        level = dataclasses.replace(viewpoint, pitch_deg=own.pitch_deg)
        jobs = (self.job(image, level) for image in itertools.islice(images, pitch.VOTERS))
        found = pitch.estimate(((j.image, j.camera) for j in jobs if j.camera), own.pitch_deg)
        return dataclasses.replace(
            viewpoint, pitch_deg=found.pitch_deg, pitch_doubt_deg=found.doubt_deg
        )

    def check_kind(self, unrectified: bool | None) -> None:
        if unrectified and not (self._camera and self._camera.raw):
            raise UserError(
                "--unrectified needs a model trained on a folder from mtdepth rectify, which "
                "stores the camera's distortion. This one has none: rectify the frames first."
            )
        if self._graph_rectifies and not unrectified:
            raise UserError(
                "This export takes only raw frames (--unrectified). For rectified ones, use its "
                "run folder or export that with --rectified."
            )

    def check_mounting(self, viewpoint: Viewpoint) -> None:
        if viewpoint.states_mounting and self._camera and not self._card.mounting:
            raise UserError(
                "--camera_height_m and --pitch_deg need the training camera's own, and this model "
                "has none: its camera was not at one height over a ground, or it is from before "
                "mtdepth 0.5.0. Drop them, or train it again."
            )

    def _training_camera(
        self, width: int, height: int, rows: int, may_be_resized: bool
    ) -> tuple[Camera | None, str]:
        """The camera, or else why there is none."""
        if not self._camera:
            return None, ""
        if camera := self._card.camera_for(width, rows, may_be_resized):
            return dataclasses.replace(camera, height=height), ""
        own = "x".join(map(str, self._card.uncut_size or self._camera.size))
        other = "--focal_px and --camera_height_m" if self._card.mounting else "--focal_px"
        if self._card.camera_for(width, rows):
            return None, (
                f"the model learned from {own} images, and this is {width}x{height}. Pass "
                f"--same_camera if it is that camera's, resized; for another camera, give {other}"
            )
        return None, (
            f"{width}x{height} is not a resize of the training camera's {own}. For another camera, "
            f"give {other}; for a crop, --focal_px and --same_camera"
        )

    def _other_camera(
        self, width: int, height: int, viewpoint: Viewpoint
    ) -> tuple[Camera | None, str]:
        """Likewise, for an image with a stated focal length."""
        assert self._camera and viewpoint.focal_px is not None
        fx, fy = np.broadcast_to(viewpoint.focal_px, 2).tolist()
        for focal in fx, fy:
            check_focal(focal, width, "--focal_px")
        centre = (width - 1) / 2, (height - 1) / 2
        camera = Camera(width, height, fx, fy, *centre, self._camera.baseline_m)
        if not lens.covers_enough(camera, self._camera):
            return None, f"it shows under {lens.MIN_COVERAGE:.0%} of the training camera's view"
        mounting = self._card.mounting
        if mounting and viewpoint.camera_height_m is None and not viewpoint.same_camera:
            return None, (
                f"the model learned from a camera {mounting.height_m:.2f} m over the ground. Give "
                "this one's --camera_height_m, or --same_camera for a crop of that one's frames"
            )
        return camera, ""

    def _lens(self, camera: Camera | None, rows: int, viewpoint: Viewpoint) -> lens.Lens | None:
        """None if the network can take the image as it is."""
        if not camera or (viewpoint.focal_px is None and not viewpoint.states_mounting):
            return None
        camera, own = dataclasses.replace(camera, height=rows), self._card.mounting
        if not (own and viewpoint.states_mounting):
            return lens.Lens(camera, has_axis=viewpoint.principal_point is not None)
        height_ratio = float(viewpoint.camera_height_m or own.height_m) / own.height_m
        assert viewpoint.pitch_deg is not None
        turn_deg = viewpoint.pitch_deg - own.pitch_deg
        return lens.Lens(camera, True, height_ratio, turn_deg, viewpoint.pitch_doubt_deg)

    def _mask(self, image: np.ndarray, own_camera: bool) -> np.ndarray | None:
        """Where the scene shows: inside any black border, and the training camera's mask."""
        if not self._card.recipe.depth:
            return None
        stored = None
        if own_camera and self._card.mask is not None:
            stored = resize_nearest(self._card.mask, *image.shape[:2])
        return masks.both(masks.without_border(image), stored)

    def _raw_job(self, image: np.ndarray, viewpoint: Viewpoint, may_be_resized: bool) -> Job:
        assert self._camera and self._camera.raw
        raw, (height, width) = self._camera.raw, image.shape[:2]
        problem = (
            f"A {width}x{height} image is not a raw frame of the training camera, which are "
            f"{raw.width}x{raw.height}."
        )
        if not same_aspect(raw.size, (width, height)):
            raise UserError(f"{problem} Give whole frames, or drop --unrectified.")
        if raw.size != (width, height) and not may_be_resized:
            raise UserError(f"{problem} Pass --same_camera if it is one of those, resized.")
        image = resize_bilinear(image, raw.height, raw.width)
        rectified = remap(image, self._source_pixels)
        pixels = to_network_size(image if self._graph_rectifies else rectified, *self._size)
        camera, rows = self._card.camera_for(*self._camera.size), len(rectified)
        mask, through = self._mask(rectified, True), self._lens(camera, rows, viewpoint)
        return Job(rectified, pixels, camera, rows, mask, _pitch_note(viewpoint), through, True)

    @functools.cached_property
    def _source_pixels(self) -> np.ndarray:
        assert self._camera and self._camera.raw
        return self._camera.raw.source_pixels(self._camera)

    def _is_raw(self, size: tuple[int, int], viewpoint: Viewpoint, may_be_resized: bool) -> bool:
        stated = self._unrectified if viewpoint.unrectified is None else viewpoint.unrectified
        has_focal = viewpoint.focal_px is not None
        self.check_kind(stated)
        if stated and has_focal:
            raise UserError(
                "--unrectified is for the training camera, and --focal_px for any other. Give one."
            )
        if stated is not None or has_focal or not (self._camera and self._camera.raw):
            return bool(stated)
        kinds = self._camera.size, self._camera.raw.size
        fits = [size == kind for kind in kinds]
        if not any(fits) and may_be_resized:
            fits = [same_aspect(kind, size) for kind in kinds]
        if all(fits):
            raise UserError(
                f"This model learned on rectified frames, and a {size[0]}x{size[1]} image may be "
                "raw or rectified; the wrong guess gives wrong metres. Pass --unrectified for raw "
                "frames or --rectified (in Python: load(..., unrectified=True or False))."
            )
        return fits[1]


def _pitch_note(viewpoint: Viewpoint) -> str:
    if not viewpoint.pitch_doubt_deg:
        return ""
    if viewpoint.pitch_doubt_deg == pitch.UNKNOWN_DOUBT_DEG:
        return "No lines show the camera's pitch, so the metres are rough. Give --pitch_deg."
    return f"The camera's pitch is estimated: --pitch_deg={viewpoint.pitch_deg:g}."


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
