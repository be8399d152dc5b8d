"""The files that `predict` writes for one image or frame, and what it has to say about them."""

from __future__ import annotations

import collections
import logging
import threading
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from mtdepth.errors import UserError
from mtdepth.images import write_image
from mtdepth.inference.inputs import PREVIEW_ENDINGS
from mtdepth.inference.job import Job
from mtdepth.inference.model import Model
from mtdepth.inference.outputs import OUTPUTS, all_files
from mtdepth.inference.prediction import Prediction
from mtdepth.inference.preview import preview

log = logging.getLogger(__name__)

PREVIEW = "preview"  # the one choice of --outputs that draws several
CAMERA_ENDING = ".camera.json"
CLASSES = "classes.json"
SHOWN = 3  # notes, and images for each

Place = Callable[[str], AbstractContextManager[Path]]  # as `files.atomic`, from a name's ending


class Writer:
    """Any thread may call `write`. Without `outputs`, each image gets the defaults that it can.

    Attributes:
        failures: For each input that cannot give what was asked for, why.
    """

    def __init__(self, model: Model, outputs: Collection[str] | None) -> None:
        self.outputs = _checked(outputs, model)
        self.failures: dict[object, str] = {}
        self._card, self._needs_all = model.card, outputs is not None
        self._files = [file for name, file in all_files().items() if name in self.outputs]
        self._lock = threading.Lock()
        self._counts: collections.Counter[str] = collections.Counter()  # of images, by note
        self._examples: dict[str, list[str]] = {}

    def write(
        self, place: Place, source: Path | str, frame: int | None, job: Job, prediction: Prediction
    ) -> np.ndarray | None:
        """Write one image's results. The preview of a numbered `frame` is returned instead."""
        possible = [file for file in self._files if file.needs in prediction.maps]
        if self._needs_all and len(possible) < len(self._files):
            self.failures[source] = f"{source}: {prediction.note}"
        elif prediction.note:
            name = source.name if isinstance(source, Path) else source
            self._note(prediction.note, name if frame is None else f"frame {frame} of {name}")
        frame_name = "" if frame is None else f"/{frame:06d}"
        for file in possible:
            with place(frame_name + file.ending) as partial:
                file.write(partial, prediction, self._card)
        if job.was_raw and job.camera and frame in (None, 0):
            with place(CAMERA_ENDING) as partial:
                job.camera.write(partial)
        if PREVIEW not in self.outputs:
            return None
        picture = preview(prediction, self._card)
        if frame is not None:
            return picture
        with place(PREVIEW_ENDINGS["image"]) as partial:
            write_image(partial, picture)
        return None

    def log_notes(self, total: int) -> None:
        """Say why anything is missing, and from which of the `total` images."""
        for note, count in list(self._counts.items())[:SHOWN]:
            names = ", ".join(self._examples[note]) + (" and others" if count > SHOWN else "")
            log.warning(
                "%s%s", note, f" ({count:,} of {total:,}: {names})" if count < total else ""
            )

    def _note(self, note: str, name: str) -> None:
        with self._lock:
            self._counts[note] += 1
            if self._counts[note] <= SHOWN:
                self._examples.setdefault(note, []).append(name)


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
