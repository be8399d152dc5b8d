"""`mtdepth.load(...).predict(...)`. Metres are right or absent."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.images import resize_nearest, to_network_size
from mtdepth.inference.backends import Backend, open_backend
from mtdepth.inference.framing import Framer
from mtdepth.inference.job import Job
from mtdepth.inference.lens import as_trained
from mtdepth.inference.outputs import outputs_of
from mtdepth.inference.pitch import VOTERS
from mtdepth.inference.prediction import Arrays, Prediction
from mtdepth.inference.stream import stream
from mtdepth.inference.viewpoint import TRAINING_CAMERA, Pair, Viewpoint
from mtdepth.io.files import StrPath
from mtdepth.io.live import RECONNECT_S
from mtdepth.io.parallel import evenly
from mtdepth.io.pixel_range import PixelRange

BATCH_PIXELS = 4 * 192 * 640  # of network input, in one call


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
        if self.card.input_size:
            self.batch_size = 1
        self.framer = Framer(backend, self.unrectified)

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

        Returns "disparity", as a fraction of width, "labels" and "uncertainty", each [N, h, w].
        """
        self.framer.check_kind(False)
        if self.backend.size == self.size:
            return self._call(images)
        outputs = self._call(np.stack([to_network_size(x, *self.backend.size) for x in images]))
        return {
            out.name: np.stack([out.resized(values, *self.size) for values in outputs[out.name]])
            for out in self.outputs
        }

    def predict(
        self,
        image: np.ndarray | Sequence[np.ndarray],
        focal_px: float | Pair | None = None,
        *,
        principal_point: Pair | None = None,
        camera_height_m: float | None = None,
        pitch_deg: float | None = None,
        same_camera: bool = False,
        unrectified: bool | None = None,
    ) -> Prediction:
        """The maps of uint8 RGB [H, W, 3], grey [H, W], or a batch [N, H, W, 3].

        An image of a size that the model learned from is taken to be the training camera's.
        uint16 pixels are read in the model's `pixel_range`.

        Args:
            image: One image, or several of one size.
            focal_px: One value, or fx and fy, for another lens or a crop.
            principal_point: (cx, cy), in the image's pixels.
            camera_height_m: Another camera's height over the ground.
            pitch_deg: How far it looks down. It is estimated if only the height is given.
            same_camera: The image is a resize of the training camera's, or with `focal_px` a crop.
            unrectified: Whether it is a raw frame of that camera: see `load`.
        """
        try:
            images = np.asarray(image)
        except ValueError as error:
            raise UserError("The images of a batch must have one size. Predict each.") from error
        batch = images if images.ndim == 4 else images[None]
        viewpoint = Viewpoint(
            focal_px, principal_point, camera_height_m, pitch_deg, same_camera, unrectified
        )
        viewpoint = self.framer.with_pitch(viewpoint, evenly(list(batch), VOTERS))
        jobs = [self.job(one, viewpoint) for one in batch]
        if not jobs:
            raise UserError("The batch is empty. Give at least one image.")
        results = [finish() for finish in self.run_jobs(jobs)]
        return Prediction.stacked(results) if images.ndim == 4 else results[0]

    def stream(
        self,
        frames: Iterable[np.ndarray] | StrPath | int,
        steady: bool = False,
        *,
        reconnect_s: float = RECONNECT_S,
        **keywords: Any,
    ) -> Generator[Prediction, None, None]:
        """`predict` for each frame in order, while the next ones are read and run.

        Args:
            frames: Any iterable of RGB frames, which is read on another thread. Or a video file,
                a camera's number or a stream's URL.
            steady: Calm the flicker of depth and labels, from past frames only.
            reconnect_s: How long to keep trying when a camera or a stream is lost.
            **keywords: Those of `predict`.
        """
        return stream(self, frames, steady, Viewpoint(**keywords), reconnect_s)

    def job(self, image: np.ndarray, viewpoint: Viewpoint = TRAINING_CAMERA) -> Job:
        """The part of `predict` before the network, which any thread may do."""
        return self.framer.job(image, viewpoint)

    def run_jobs(self, jobs: Sequence[Job]) -> list[Callable[[], Prediction]]:
        """Run the network. Each result is the part of `predict` after it, for any thread."""
        plain: Iterator[Arrays] = iter(())
        if usual := [job.pixels for job in jobs if not job.lens]:
            outputs = self._call(np.stack(usual))
            plain = ({name: x[i] for name, x in outputs.items()} for i in range(len(usual)))
        return [
            self._through_other_lens(job)
            if job.lens
            else functools.partial(job.finish, self.outputs, next(plain))
            for job in jobs
        ]

    def _call(self, images: np.ndarray) -> Arrays:
        if len(images) <= self.batch_size:
            return self.backend(images)
        starts = range(0, len(images), self.batch_size)
        parts = [self.backend(images[start : start + self.batch_size]) for start in starts]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _through_other_lens(self, job: Job) -> Callable[[], Prediction]:
        assert job.lens and self.camera
        image, lens = job.image[: job.rows], job.lens
        trained = self.camera.resized(*self.size[::-1])
        smooth = {output.name for output in self.outputs if output.is_smooth}
        seen = as_trained(image, lens, trained, self.run, smooth)
        maps, inside = seen.outputs, seen.inside
        squashed = functools.cache(lambda: self._call(job.pixels[None]))
        for output in self.outputs:
            values = maps[output.name] = output.through_lens(maps[output.name], seen)
            if not output.needs_scene and not inside.all():
                values[~inside] = resize_nearest(squashed()[output.name][0], *values.shape)[~inside]
        return functools.partial(job.finish, self.outputs, maps, inside)
