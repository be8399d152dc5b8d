"""`mtdepth predict` on a camera or a stream, whose results cannot be made again.

So each run writes under a name of its own, and enters nothing in the folder's ledger: no later
command takes those files for its own, to replace or remove them.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import re
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mtdepth.errors import UserError
from mtdepth.gate.outputs import OutputFolder
from mtdepth.inference.inputs import PREVIEW_ENDINGS
from mtdepth.inference.model import Model
from mtdepth.inference.prediction import Prediction
from mtdepth.inference.stream import Item, JobMaker, predictions
from mtdepth.inference.viewpoint import TRAINING_CAMERA, Viewpoint
from mtdepth.inference.writing import CLASSES, PREVIEW, Writer
from mtdepth.io.files import StrPath, atomic
from mtdepth.io.live import LiveFrame, LiveSource
from mtdepth.io.pipeline import Pipeline
from mtdepth.io.video import recording_writer

log = logging.getLogger(__name__)

TIMES = "times.csv"


def predict_live(
    model: Model,
    source: LiveSource,
    out: StrPath,
    outputs: Collection[str] | None = None,
    viewpoint: Viewpoint = TRAINING_CAMERA,
    steady: bool = False,
) -> int:
    """Write `outputs` for the newest frame until `source` stops. Returns how many there were."""
    writer, folder = Writer(model, outputs), OutputFolder(out, "predict")
    make_job = JobMaker(model, viewpoint)
    items = (Item(make_job(frame.pixels), frame.connection, frame) for frame in source)
    count = 0
    with contextlib.ExitStack() as stack:
        pipeline = stack.enter_context(Pipeline())
        stack.callback(source.stop)
        predicted = predictions(pipeline, model, items, steady)
        first = next(predicted, None)  # until now, a mistake costs nothing
        if first is None:
            return 0
        stem = _new_stem(folder, source.name)
        _announce(source, stem, first[1])
        if model.classes and "labels" in writer.outputs:
            model.classes.write(stem / CLASSES)
        times = stack.enter_context((stem / TIMES).open("x", buffering=1))
        times.write("frame,time_s\n")
        if PREVIEW in writer.outputs:
            append = stack.enter_context(
                recording_writer(Path(f"{stem}{PREVIEW_ENDINGS['video']}"))
            )

        def write(done: tuple[Item[LiveFrame], Prediction]) -> tuple[LiveFrame, np.ndarray | None]:
            (job, _, frame), prediction = done
            return frame, writer.write(
                lambda ending: atomic(Path(f"{stem}{ending}")),
                source.name,
                frame.number,
                job,
                prediction,
            )

        written = pipeline.map(write, itertools.chain([first], predicted))
        try:
            for frame, picture in tqdm(written, source.name, unit="frame", disable=None):
                count += 1
                times.write(f"{frame.number:06d},{frame.time_s:.3f}\n")
                if picture is not None:
                    append(picture, frame.time_s)
        except UserError as error:
            raise UserError(f"{error} The results so far are kept, in {stem}.") from error
        finally:
            writer.log_notes(count)
            log.info(
                "Took %s frames, and dropped %s to keep up.", f"{count:,}", f"{source.dropped:,}"
            )
    if writer.failures:
        raise UserError(f"{writer.failures[source.name]} The other results are kept, in {stem}.")
    return count


def _announce(source: LiveSource, stem: Path, first: Prediction) -> None:
    """What the user should know now, and not only when the recording is over."""
    height, width = first.image.shape[:2]
    log.info("Writing %s, at %dx%d, to %s. Ctrl-C ends it.", source.name, width, height, stem)
    if first.disparity_px is not None and not first.camera:
        log.warning("%s", first.note)


def _new_stem(folder: OutputFolder, name: str) -> Path:
    """A new folder for the frames' results. The names of the run's other files begin as it does."""
    start = re.sub(r"[^\w.]+", "-", name).strip("-")[:100] + time.strftime("_%Y-%m-%d_%H-%M-%S")
    stem, numbers = start, itertools.count(2)
    while True:
        if not any(folder.path.glob(f"{stem}.*")):
            with contextlib.suppress(FileExistsError):  # another run began in the same second
                folder.locate(stem).mkdir(parents=True)
                return folder.locate(stem)
        stem = f"{start}~{next(numbers)}"
