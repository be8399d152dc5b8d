"""`mtdepth predict`: files in, files out, with decoding and writing overlapping the model."""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mtdepth.data.levels import settle_range
from mtdepth.errors import UserError, first_few
from mtdepth.images import read_image, write_image
from mtdepth.inference import pitch
from mtdepth.inference.inputs import CAMERA_RAW, is_video, output_stems
from mtdepth.inference.job import Job
from mtdepth.inference.model import Model
from mtdepth.inference.outputs import OUTPUTS, all_files
from mtdepth.inference.prediction import Prediction
from mtdepth.inference.preview import preview
from mtdepth.inference.results import CAMERA_ENDING, Results, preview_ending
from mtdepth.inference.viewpoint import TRAINING_CAMERA, Viewpoint
from mtdepth.io.files import StrPath
from mtdepth.io.parallel import batched, evenly, thread_map
from mtdepth.io.pixel_range import PixelRange
from mtdepth.io.video import Video, video_writer

log = logging.getLogger(__name__)

PREVIEW = "preview"  # the one choice of --outputs that draws several
FRAMES_BETWEEN_VOTERS = 15

_Item = tuple[Path, int | None, Job]  # an input, the frame's number if it is a video, and its job


def predict_files(
    model: Model,
    inputs: Sequence[StrPath],
    out: StrPath,
    outputs: Collection[str] | None = None,
    viewpoint: Viewpoint = TRAINING_CAMERA,
) -> int:
    """Write `outputs` for each image and video frame under `out`. Returns how many there were.

    An input that cannot be read, or cannot give one of `outputs`, does not stop the others; it is
    reported at the end. By default, each gets the default ones that it can give.
    """
    stems = output_stems([Path(path) for path in inputs])
    wanted = _checked(outputs, model)
    model.framer.check_mounting(viewpoint)
    images = [path for path in stems if not is_video(path)]
    pixel_range = model.pixel_range or settle_range(images)
    viewpoint = model.framer.with_pitch(viewpoint, _voters(list(stems), pixel_range))
    results = Results(out, model, stems, wanted, (viewpoint, pixel_range))
    writer = _Writer(model, results, wanted, outputs is not None, viewpoint)
    count = writer.images(images, pixel_range)
    count += sum(writer.video(path) for path in stems if is_video(path))
    for note, names in list(writer.notes.items())[:3]:
        some = f" ({len(names):,} of {count:,}: {first_few(names)})" if len(names) < count else ""
        log.warning("%s%s", note, some)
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


def _checked(outputs: Collection[str] | None, model: Model) -> set[str]:
    if outputs is None:
        files = {name: file for output in model.outputs for name, file in output.files.items()}
        return {PREVIEW, *(name for name, file in files.items() if file.by_default)}
    owners = {name: output for output in OUTPUTS for name in output.files}
    choices = ", ".join([*owners, PREVIEW])
    if not outputs:
        raise UserError(f"--outputs is empty. Choose from: {choices}.")
    for name in sorted(set(outputs) - {PREVIEW}):
        if name not in owners:
            raise UserError(f"--outputs has no {name!r}. Choose from: {choices}.")
        if owners[name] not in model.outputs:
            raise UserError(
                f"The model has no {owners[name].task} task. Drop {name} from --outputs."
            )
    return set(outputs)


class _Writer:
    def __init__(
        self,
        model: Model,
        results: Results,
        outputs: set[str],
        needs_all: bool,
        viewpoint: Viewpoint,
    ) -> None:
        self.model, self.results, self.viewpoint = model, results, viewpoint
        self.outputs, self.needs_all = outputs, needs_all
        self.files = [file for name, file in all_files().items() if name in outputs]
        self.notes: dict[str, list[str]] = {}  # and the images that each is about
        self.failures: dict[Path, str] = {}

    def images(self, paths: list[Path], pixel_range: PixelRange | None) -> int:
        def prepare(path: Path) -> _Item | None:
            try:
                if path.suffix.lower() in CAMERA_RAW:  # many would open, as their thumbnail
                    raise UserError(f"{path} is a camera's raw file. Develop it to PNG or JPEG.")
                return path, None, self.model.job(read_image(path, pixel_range), self.viewpoint)
            except UserError as error:
                self.failures[path] = str(error)
                return None

        results = self._through_model(filter(None, thread_map(prepare, paths)))
        return sum(
            1 for _ in tqdm(results, "Predicting", len(paths), unit="image", delay=2, disable=None)
        )

    def video(self, path: Path) -> int:
        try:
            return self._frames(path)
        except UserError as error:
            self.failures[path] = str(error) if path.name in str(error) else f"{path}: {error}"
            return 0

    def _frames(self, path: Path) -> int:
        def prepare(numbered: tuple[int, np.ndarray]) -> _Item:
            return path, numbered[0], self.model.job(numbered[1], self.viewpoint)

        video, count = Video(path), 0
        with contextlib.ExitStack() as stack:
            if PREVIEW in self.outputs:
                partial = stack.enter_context(self.results.write(path, preview_ending(path)))
                append = stack.enter_context(video_writer(partial, video.frames_per_s))
            pictures = self._through_model(thread_map(prepare, enumerate(video)))
            for picture in tqdm(
                pictures, path.name, video.stated_frames, unit="frame", disable=None
            ):
                count += 1
                if picture is not None:
                    append(picture)
        return count

    def _through_model(self, items: Iterable[_Item]) -> Iterator[np.ndarray | None]:
        def run() -> Iterator[tuple[_Item, Callable[[], Prediction]]]:
            for batch in batched(items, self.model.batch_size):
                finishers = self.model.run_jobs([job for _, _, job in batch])
                self.results.begin()
                yield from zip(batch, finishers, strict=True)

        return thread_map(lambda done: self._write(*done[0], done[1]()), run())

    def _write(
        self, source: Path, frame: int | None, job: Job, prediction: Prediction
    ) -> np.ndarray | None:
        """Write one image's results. A video frame's preview is returned instead."""
        possible = [file for file in self.files if file.needs in prediction.maps]
        if self.needs_all and len(possible) < len(self.files):
            self.failures[source] = f"{source}: {prediction.note}"
        elif prediction.note:
            name = source.name if frame is None else f"frame {frame} of {source.name}"
            self.notes.setdefault(prediction.note, []).append(name)
        frame_name = "" if frame is None else f"/{frame:06d}"
        for file in possible:
            with self.results.write(source, frame_name + file.ending) as partial:
                file.write(partial, prediction, self.model.card)
        if job.was_raw and job.camera and frame in (None, 0):
            with self.results.write(source, CAMERA_ENDING) as partial:
                job.camera.write(partial)
        if PREVIEW not in self.outputs:
            return None
        picture = preview(prediction, self.model.card)
        if frame is not None:
            return picture
        with self.results.write(source, preview_ending(source)) as partial:
            write_image(partial, picture)
        return None
