"""`mtdepth predict`: files in, files out, with decoding and writing overlapping the model."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mtdepth.data.levels import settle_range
from mtdepth.errors import UserError, first_few
from mtdepth.images import read_image
from mtdepth.inference import pitch
from mtdepth.inference.inputs import CAMERA_RAW, is_video, output_stems
from mtdepth.inference.model import Model
from mtdepth.inference.prediction import Prediction
from mtdepth.inference.results import Results, preview_ending
from mtdepth.inference.stream import Item, predictions
from mtdepth.inference.viewpoint import TRAINING_CAMERA, Viewpoint
from mtdepth.inference.writing import PREVIEW, Writer
from mtdepth.io.files import StrPath
from mtdepth.io.parallel import evenly, thread_map
from mtdepth.io.pipeline import Pipeline
from mtdepth.io.pixel_range import PixelRange
from mtdepth.io.video import Video, video_writer

FRAMES_BETWEEN_VOTERS = 15

_Item = Item[tuple[Path, int | None]]  # about an input, and the frame's number if it is a video


def predict_files(
    model: Model,
    inputs: Sequence[StrPath],
    out: StrPath,
    outputs: Collection[str] | None = None,
    viewpoint: Viewpoint = TRAINING_CAMERA,
    steady: bool = False,
) -> int:
    """Write `outputs` for each image and video frame under `out`. Returns how many there were.

    An input that cannot be read, or cannot give one of `outputs`, does not stop the others; it is
    reported at the end. By default, each gets the default ones that it can give. To `steady`, the
    images of one folder are the frames of one video.
    """
    stems = output_stems([Path(path) for path in inputs])
    writer = Writer(model, outputs)
    model.framer.check_mounting(viewpoint)
    images = [path for path in stems if not is_video(path)]
    pixel_range = model.pixel_range or settle_range(images)
    viewpoint = model.framer.with_pitch(viewpoint, _voters(list(stems), pixel_range))
    settings = (viewpoint, pixel_range, "steady") if steady else (viewpoint, pixel_range)
    results = Results(out, model, stems, writer.outputs, settings)
    files = _Files(model, results, writer, viewpoint, steady)
    count = files.images(images, pixel_range)
    count += sum(files.video(path) for path in stems if is_video(path))
    writer.log_notes(count)
    if writer.failures:
        message = first_few(list(dict.fromkeys(writer.failures.values())))
        if len(stems) > 1:
            rest = "; the others are written" if len(writer.failures) < len(stems) else ""
            message = f"{len(writer.failures):,} of {len(stems):,} inputs failed{rest}. {message}"
        raise UserError(message)
    return count


def _voters(paths: Sequence[Path], pixel_range: PixelRange | None) -> Iterator[np.ndarray]:
    """Images from all over the inputs, to estimate the pitch from. Faults are reported later."""
    for path in evenly(paths, pitch.VOTERS):
        with contextlib.suppress(UserError):
            if is_video(path):
                yield from itertools.islice(Video(path), 0, None, FRAMES_BETWEEN_VOTERS)
            else:
                yield read_image(path, pixel_range)


class _Files:
    def __init__(
        self, model: Model, results: Results, writer: Writer, viewpoint: Viewpoint, steady: bool
    ) -> None:
        self.model, self.results, self.writer = model, results, writer
        self.viewpoint, self.steady = viewpoint, steady

    def images(self, paths: list[Path], pixel_range: PixelRange | None) -> int:
        def prepare(path: Path) -> _Item | None:
            try:
                if path.suffix.lower() in CAMERA_RAW:  # many would open, as their thumbnail
                    raise UserError(f"{path} is a camera's raw file. Develop it to PNG or JPEG.")
                job = self.model.job(read_image(path, pixel_range), self.viewpoint)
                return Item(job, path.parent, (path, None))
            except UserError as error:
                self.writer.failures[path] = str(error)
                return None

        with Pipeline() as pipeline:
            written = self._written(pipeline, filter(None, thread_map(prepare, paths)))
            shown = tqdm(written, "Predicting", len(paths), unit="image", delay=2, disable=None)
            return sum(1 for _ in shown)

    def video(self, path: Path) -> int:
        try:
            return self._frames(path)
        except UserError as error:
            message = str(error) if path.name in str(error) else f"{path}: {error}"
            self.writer.failures[path] = message
            return 0

    def _frames(self, path: Path) -> int:
        def prepare(numbered: tuple[int, np.ndarray]) -> _Item:
            return Item(self.model.job(numbered[1], self.viewpoint), path, (path, numbered[0]))

        video, count = Video(path), 0
        with contextlib.ExitStack() as stack:
            if PREVIEW in self.writer.outputs:
                partial = stack.enter_context(self.results.write(path, preview_ending(path)))
                append = stack.enter_context(video_writer(partial, video.frames_per_s))
            pipeline = stack.enter_context(Pipeline())
            pictures = self._written(pipeline, thread_map(prepare, enumerate(video)))
            for picture in tqdm(
                pictures, path.name, video.stated_frames, unit="frame", disable=None
            ):
                count += 1
                if picture is not None:
                    append(picture)
        return count

    def _written(self, pipeline: Pipeline, items: Iterable[_Item]) -> Iterator[np.ndarray | None]:
        """Each item, once its files are written: its preview, if that goes into a video."""

        def write(predicted: tuple[_Item, Prediction]) -> np.ndarray | None:
            (job, _, (source, frame)), prediction = predicted
            self.results.begin()
            place = functools.partial(self.results.write, source)
            return self.writer.write(place, source, frame, job, prediction)

        model = self.model
        return pipeline.map(
            write, predictions(pipeline, model, items, self.steady, model.batch_size)
        )
