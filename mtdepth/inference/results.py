"""The folder that `predict` writes to. It holds one model's results, for the inputs as they are."""

from __future__ import annotations

import contextlib
import functools
import re
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from mtdepth.errors import UserError, first_few
from mtdepth.gate.outputs import Inputs, OutputFolder
from mtdepth.gate.ownership import Record, untouched_json
from mtdepth.inference.inputs import PREVIEW_ENDINGS, is_video
from mtdepth.inference.model import Model
from mtdepth.inference.outputs import all_files
from mtdepth.inference.writing import CAMERA_ENDING, CLASSES, PREVIEW
from mtdepth.io.files import StrPath, content_digest, value_digest


def preview_ending(source: Path) -> str:
    return PREVIEW_ENDINGS["video" if is_video(source) else "image"]


class Results:
    """Making one refuses whatever could not be written, and changes nothing yet."""

    def __init__(
        self,
        out: StrPath,
        model: Model,
        stems: dict[Path, str],
        outputs: Collection[str],
        settings: object,  # all else that shapes a result
    ) -> None:
        self._folder = OutputFolder(out, "predict", Inputs(*stems))
        self._model, self._stems, self._outputs = model, stems, outputs
        self._maker = model.backend.fingerprint()
        self._settings = repr((settings, model.unrectified))
        self._origin = functools.cache(self._origin_of)
        self._folder.claim(self._names())
        self._stale = self._find_stale()
        self._begun, self._beginning = False, threading.Lock()

    def begin(self) -> None:
        """Remove what the new results supersede, and name the classes. Only the first call acts.

        It is called once the model has given something, so that a mistaken command costs nothing.
        """
        with self._beginning:
            if self._begun:
                return
            self._folder.remove(self._stale)
            if self._model.classes and self._lacks_classes():
                with self._folder.write(CLASSES, model=self._maker) as partial:
                    self._model.classes.write(partial)
            self._begun = True

    @contextlib.contextmanager
    def write(self, source: Path, ending: str) -> Iterator[Path]:
        """As `files.atomic`, for the result of `source` whose name ends so."""
        stem = self._stems[source]
        note = {"model": self._maker, "stem": stem, "origin": self._origin(source)}
        with self._folder.write(stem + ending, **note) as partial:
            yield partial

    def _origin_of(self, source: Path) -> str:
        try:
            return value_digest([content_digest(source), self._settings])
        except OSError:  # reading it will report that
            return ""

    def _lacks_classes(self) -> bool:
        if not (self._model.classes and "labels" in self._outputs):
            return False
        is_ours = self._folder.own(CLASSES)
        is_right = untouched_json(self._folder.path / CLASSES) == self._model.classes.to_json()
        return bool(is_ours) or not is_right

    def _names(self) -> Iterator[str]:
        """All that may be written. A video's length is not known, so its folder is looked into."""
        endings = [file.ending for name, file in all_files().items() if name in self._outputs]
        camera, may_be_raw = self._model.camera, self._model.unrectified is not False
        for source, stem in self._stems.items():
            if PREVIEW in self._outputs:
                yield stem + preview_ending(source)
            if camera and camera.raw and may_be_raw:
                yield stem + CAMERA_ENDING
            if not is_video(source):
                yield from (stem + ending for ending in endings)
            elif endings:
                for path in self._folder.locate(f"{stem}/000000").parent.glob("*"):
                    frame = re.fullmatch(r"\d{6,}(\..*)", path.name)
                    if frame and frame[1] in endings:
                        yield f"{stem}/{path.name}"
        if self._lacks_classes():
            yield CLASSES

    def _find_stale(self) -> list[str]:
        """Earlier results under these names that another model, file or lens gave."""
        sources = {stem: source for source, stem in self._stems.items()}

        def is_stale(record: Record) -> bool:
            if record.note.get("model") != self._maker:
                return True
            source = sources.get(record.note.get("stem", ""))
            return source is not None and record.note.get("origin") != self._origin(source)

        stale = self._folder.own_results(is_stale)
        others = [old.name for old in stale if old.note.get("stem", "") not in sources]
        if others := [name for name in others if name != CLASSES]:
            raise UserError(
                f"{self._folder.path} holds another model's results for other inputs "
                f"({first_few(others, 2)}), and two models' must not mix. Choose another --out, "
                "or delete those."
            )
        return [record.name for record in stale]
