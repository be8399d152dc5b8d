"""Frames in and predictions out, with reading, the network and the results at the same time."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from mtdepth.errors import UserError
from mtdepth.inference.job import Job
from mtdepth.inference.pitch import VOTERS
from mtdepth.inference.prediction import Prediction
from mtdepth.inference.steady import Steadier
from mtdepth.inference.viewpoint import Viewpoint
from mtdepth.io.files import StrPath
from mtdepth.io.live import RECONNECT_S, LiveSource, is_live
from mtdepth.io.parallel import batched
from mtdepth.io.pipeline import Pipeline
from mtdepth.io.video import Video

if TYPE_CHECKING:
    from mtdepth.inference.model import Model

log = logging.getLogger(__name__)

T = TypeVar("T")
Frames = Iterable[np.ndarray] | StrPath | int  # or a video file, a URL or a camera
PITCH_AFTER = 1, 4, VOTERS  # so many frames, the pitch is estimated again; then it stays


class Item(NamedTuple, Generic[T]):
    job: Job
    take: object  # frames that follow each other without a break have the same one
    about: T  # whatever the caller needs along with the prediction


def stream(
    model: Model,
    frames: Frames,
    steady: bool,
    viewpoint: Viewpoint,
    reconnect_s: float = RECONNECT_S,
) -> Generator[Prediction, None, None]:
    """`Model.stream`."""
    make_job = JobMaker(model, viewpoint)
    with Pipeline() as pipeline, _opened(frames, model, viewpoint, reconnect_s) as takes:
        # A copy, as a source may fill one array again and again.
        items = (Item(make_job(np.array(pixels)), take, None) for take, pixels in takes)
        for _, prediction in predictions(pipeline, model, items, steady):
            yield prediction


def predictions(
    pipeline: Pipeline, model: Model, items: Iterable[Item[T]], steady: bool, batch_size: int = 1
) -> Iterator[tuple[Item[T], Prediction]]:
    """One thread makes `items`, one runs the network, and the caller's does the rest.

    A `batch_size` over 1 makes a frame wait for later ones, so it is for files.
    """
    batches = pipeline.ahead(batched(items, batch_size))
    ran = pipeline.ahead((batch, model.run_jobs([x.job for x in batch])) for batch in batches)

    def finished() -> Iterator[tuple[Item[T], Prediction]]:
        steadier, take = Steadier(model.card), None
        for batch, finishers in ran:
            for item, finish in zip(batch, finishers, strict=True):
                if item.take != take:
                    steadier.reset()
                take = item.take
                yield item, steadier(finish()) if steady else finish()

    return finished()


class JobMaker:
    """`Model.job` for frames that come one by one. The first few settle a pitch that is not given.

    No frame waits for that: each takes the best estimate so far.
    """

    def __init__(self, model: Model, viewpoint: Viewpoint) -> None:
        model.framer.check_mounting(viewpoint)
        self._model, self._stated, self._settled = model, viewpoint, viewpoint
        self._voters: list[np.ndarray] = []

    def __call__(self, image: np.ndarray) -> Job:
        if self._stated.lacks_pitch and len(self._voters) < VOTERS:
            self._voters.append(image)
            if len(self._voters) in PITCH_AFTER:
                self._settled = self._model.framer.with_pitch(self._stated, self._voters)
        return self._model.job(image, self._settled)


def live_source(
    source: StrPath | int, model: Model, viewpoint: Viewpoint, reconnect_s: float
) -> LiveSource:
    """A camera is asked for an export's fixed size, or else that of the camera it is said to be."""
    size = model.card.input_size
    if not size and model.camera and viewpoint.focal_px is None:
        is_raw = model.unrectified if viewpoint.unrectified is None else viewpoint.unrectified
        size = model.camera.raw.size if is_raw and model.camera.raw else model.camera.size
    return LiveSource(source, size, reconnect_s)


@contextlib.contextmanager
def _opened(
    frames: Frames, model: Model, viewpoint: Viewpoint, reconnect_s: float
) -> Iterator[Iterable[tuple[int, np.ndarray]]]:
    """Each frame's take and its pixels."""
    if not isinstance(frames, str | os.PathLike | int):
        if isinstance(frames, np.ndarray) and frames.ndim < 4 and frames.shape[-1:] <= (4,):
            raise UserError("stream takes many frames, and this is one image. Use predict for it.")
        yield ((0, pixels) for pixels in frames)
    elif isinstance(frames, int) or is_live(frames):
        source = live_source(frames, model, viewpoint, reconnect_s)
        try:
            yield ((frame.connection, frame.pixels) for frame in source)
        finally:
            source.stop()
            if source.dropped:
                log.warning("Dropped %d frames of %s, to keep up.", source.dropped, source.name)
    else:
        yield ((0, pixels) for pixels in Video(Path(frames)))
